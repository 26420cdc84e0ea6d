#include "data.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include <requant/data/data_files.hpp>
#include <requant/evaluate/feedback.hpp>

#include "file_reader.hpp"
#include "machine.hpp"
#include "sample_supply.hpp"
#include "words.hpp"

namespace cli {
namespace {

/// A sample for each picture or sound. It feeds the one input that is not carried.
class decoded_files final : public requant::data_source {
 public:
  decoded_files(const requant::sample_listing& listed, const image_arguments& images,
                std::vector<requant::fed_input> inputs)
      : listed_(listed), inputs_(std::move(inputs)) {
    const auto count = std::ranges::count(inputs_, false, &requant::fed_input::is_optional);
    require(count == 1, "pictures and sounds feed a model with one input, besides those that --set and --carry",
            " name, and this one has ", count);
    const requant::value& input = std::ranges::find(inputs_, false, &requant::fed_input::is_optional)->declared;
    read_ = listed.kind == requant::sample_kind::picture ? picture_reader(images, input) : sound_reader(input);
  }

  std::string name() const override { return listed_.name; }
  std::size_t size() const override { return listed_.files.size(); }

  std::vector<requant::tensor> sample(std::size_t index) override {
    std::vector<requant::tensor> tensors;
    tensors.reserve(inputs_.size());
    for (const requant::fed_input& input : inputs_) {
      tensors.push_back(input.is_optional ? input.zeros() : read_for(input.declared, listed_.files.at(index).path));
    }
    return tensors;
  }

 private:
  requant::tensor read_for(const requant::value& input, const std::filesystem::path& file) const {
    requant::tensor numbers = read_(file);
    return within(file.string(), [&] { return requant::fitted_to_input(input, std::move(numbers)); });
  }

  const requant::sample_listing& listed_;
  std::vector<requant::fed_input> inputs_;
  file_reader read_;
};

std::string describe_conflict(const requant::sample_listing::order_conflict& conflict) {
  return text("the order of the files is ambiguous: ", conflict.first_by_name.string(), " comes before ",
              conflict.first_by_number.filename().string(),
              " by name, and after it by number; choose with --order name or --order number");
}

}  // namespace

requant::file_order order_of(const data_arguments& given) {
  return given.order == "number" ? requant::file_order::number : requant::file_order::name;
}

sample_set::sample_set(const data_arguments& given, const requant::graph& model, std::string activity)
    : listing_(given.supply ? requant::sample_listing{.name = given.supply->name()}
                            : requant::list_samples(given.paths, order_of(given), given.labels)),
      activity_(std::move(activity)),
      supply_(given.supply) {
  if (given.images != image_arguments{} && listing_.kind != requant::sample_kind::picture) {
    throw usage_error("--resize, --crop, --mean, --deviation and --channel-order apply to pictures, and " +
                      (supply_ ? listing_.name + " are arrays" : given.paths.front().string() + " has none"));
  }
  if (const auto& conflict = listing_.file_conflict; conflict && given.order.empty())
    doubt_ = describe_conflict(*conflict);
  require(given.carried.empty() || doubt_.empty(), doubt_);

  const std::vector<std::string> optional_inputs = requant::optional_inputs(model, carried(given));
  if (supply_) {
    samples_ = open_supply(supply_, requant::fed_inputs(model, optional_inputs));
    return;
  }
  if (listing_.kind == requant::sample_kind::arrays) {
    auto arrays = std::make_unique<requant::data_files>(listing_, requant::fed_inputs(model, optional_inputs));
    for (std::size_t index = 0; index < arrays->size(); ++index) {
      files_.push_back(arrays->file_of(index));
    }
    samples_ = std::move(arrays);
    return;
  }
  samples_ = within(listing_.name, [&] {
    return std::make_unique<decoded_files>(listing_, given.images, requant::fed_inputs(model, optional_inputs));
  });
  files_.resize(listing_.files.size());
  std::iota(files_.begin(), files_.end(), std::size_t{0});
}

std::vector<requant::tensor> sample_set::sample(std::size_t index) {
  if (!activity_.empty()) bar_.show(activity_, index, size());
  return samples_->sample(index);
}

}  // namespace cli
