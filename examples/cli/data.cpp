#include "data.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include <requant/io/data_files.hpp>

#include "image_folder.hpp"
#include "progress.hpp"

namespace cli {
namespace {

class watched_data final : public requant::data_source {
 public:
  watched_data(std::unique_ptr<data_source> samples, std::string activity)
      : samples_(std::move(samples)), activity_(std::move(activity)) {}

  std::string name() const override { return samples_->name(); }
  std::size_t size() const override { return samples_->size(); }

  std::vector<requant::tensor> sample(std::size_t index) override {
    bar_.show(activity_, index, size());
    return samples_->sample(index);
  }

 private:
  std::unique_ptr<data_source> samples_;
  std::string activity_;
  progress_bar bar_;
};

std::unique_ptr<requant::data_source> open_samples(const data_arguments& given, const requant::graph& model) {
  if (std::ranges::any_of(given.paths, holds_pictures)) return open_pictures(given.paths, given.images, model);
  if (given.images != image_arguments{}) {
    throw usage_error("--resize, --crop, --mean, --deviation and --channel-order apply to JPEG and PNG files, and " +
                      given.paths.front().string() + " has none");
  }
  std::vector<std::string> carried_inputs(given.carried.size());
  std::ranges::transform(given.carried, carried_inputs.begin(), &assignment::second);
  return std::make_unique<requant::data_files>(model, given.paths, carried_inputs);
}

}  // namespace

std::unique_ptr<requant::data_source> open_data(const data_arguments& given, const requant::graph& model,
                                                const std::string& activity) {
  auto samples = open_samples(given, model);
  if (activity.empty()) return samples;
  return std::make_unique<watched_data>(std::move(samples), activity);
}

}  // namespace cli
