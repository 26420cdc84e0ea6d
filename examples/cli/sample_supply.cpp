#include "sample_supply.hpp"

#include <utility>

#include "words.hpp"

namespace cli {
namespace {

class supplied_samples final : public requant::data_source {
 public:
  supplied_samples(std::shared_ptr<sample_supply> supply, std::vector<requant::fed_input> inputs)
      : supply_(std::move(supply)), inputs_(std::move(inputs)), size_(supply_->open(inputs_)) {
    require(size_ > 0, supply_->name(), ": there are none");
  }

  std::string name() const override { return supply_->name(); }
  std::size_t size() const override { return size_; }

  std::vector<requant::tensor> sample(std::size_t index) override {
    std::vector<std::optional<requant::tensor>> arrays = supply_->read(index);
    return within(text(name(), ": sample ", index), [&] { return fitted_to_inputs(inputs_, std::move(arrays)); });
  }

 private:
  std::shared_ptr<sample_supply> supply_;
  std::vector<requant::fed_input> inputs_;
  std::size_t size_;
};

}  // namespace

std::vector<requant::tensor> fitted_to_inputs(const std::vector<requant::fed_input>& inputs,
                                              std::vector<std::optional<requant::tensor>> arrays) {
  std::vector<requant::tensor> tensors;
  tensors.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::optional<requant::tensor>& array = arrays.at(i);
    require(array || inputs[i].is_optional, "there is no array for input '", inputs[i].declared.name, "'");
    tensors.push_back(array ? requant::fitted_to_input(inputs[i].declared, std::move(*array)) : inputs[i].zeros());
  }
  return tensors;
}

std::unique_ptr<requant::data_source> open_supply(std::shared_ptr<sample_supply> supply,
                                                  std::vector<requant::fed_input> inputs) {
  return std::make_unique<supplied_samples>(std::move(supply), std::move(inputs));
}

}  // namespace cli
