// The table of refinements.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include <requant/quantize/refine/best.hpp>
#include <requant/quantize/refine/bias_correction.hpp>
#include <requant/quantize/refine/easy_quant.hpp>
#include <requant/quantize/refine/gptq.hpp>
#include <requant/quantize/refine/learned/methods.hpp>
#include <requant/quantize/refine/method.hpp>
#include <requant/quantize/refine/normalisation_correction.hpp>
#include <requant/quantize/refine/svd_quant.hpp>

namespace requant::detail {

REQUANT_LAZY const std::vector<refinement_method>& refinement_table() {
  using enum refinement_stage;
  using numbers = std::span<const double>;
  static constexpr auto count = [](double number) { return static_cast<std::size_t>(number); };
  const auto flag = [](std::string_view name, bool is_set) { return whole_parameter(name, is_set ? 1 : 0, 0, 1); };
  const auto factor = [](std::string_view name, double fallback) {
    return method_parameter{name, fallback, 0.01, 100};
  };
  const auto steps = [](double fallback) { return whole_parameter("steps", fallback, 1, 1000); };
  const auto ignored = [](std::string_view name) { return method_parameter{name}; };  // it only holds its place
  static const std::vector<refinement_method> methods{
      {"best", chooses_widths, {}, [](refinement_job& job, numbers) { refine_best(job); }},
      {"equalise",
       rewrites_model,
       {{"strength", 0.5, 0, 1}},
       [](refinement_job& job, numbers given) { equalise(job, given.front()); }},
      {"smoothquant",
       rewrites_model,
       {{"strength", 0.5, 0, 1},
        flag("search", false),
        {"least", 0, 0, 1},
        {"most", 1, 0, 1},
        steps(10),
        flag("everywhere", false)},
       [](refinement_job& job, numbers given) {
         const auto [strength, search, least, most, tries, everywhere] = unpacked<6>(given);
         const auto strengths =
             search != 0 ? equal_steps(least, most, count(tries)) : equal_steps(strength, strength, 1);
         smooth_quant(job, strengths, everywhere != 0);
       }},
      {"awq",
       rewrites_model,
       {steps(20), {"shrink", 0, 0, 0.95}, flag("everywhere", false)},
       [](refinement_job& job, numbers given) {
         const auto [tries, shrink, everywhere] = unpacked<3>(given);
         awq(job, count(tries), static_cast<float>(shrink), everywhere != 0);
       }},
      {"gptq",
       tunes,
       {{"damping", 0.01, 0, 100}, flag("act_order", true)},
       [](refinement_job& job, numbers given) {
         const auto [damping, act_order] = unpacked<2>(given);
         gptq(job, {damping, act_order != 0});
       }},
      {"bias-correction", tunes, {}, [](refinement_job& job, numbers) { correct_biases(job); }},
      {"headroom", tunes, {}, [](refinement_job& job, numbers) { estimate_headroom(job); }},
      {"easyquant",
       tunes,
       {ignored("batches"), whole_parameter("epochs", 1, 1, 100), factor("least", 0.5), factor("most", 2), steps(10),
        ignored("groups")},
       [](refinement_job& job, numbers given) {
         const auto [batches, epochs, least, most, tries] = unpacked<5>(given);
         easy_quant(job, count(epochs), factors_to_try(least, most, count(tries)));
       }},
      {"svd-quant",
       tunes,
       {whole_parameter("mode", 0, 0, 3),
        factor("least", 0.5),
        factor("most", 2),
        steps(10),
        {"dropped", 0.09, 0, 0.99}},
       [](refinement_job& job, numbers given) {
         const auto [mode, least, most, tries, dropped] = unpacked<5>(given);
         svd_quant(job, static_cast<svd_mode>(count(mode)), factors_to_try(least, most, count(tries)), dropped);
       }},
      {"mvn-correction",
       tunes,
       {flag("widen", false),
        {"alpha", 0.5, 0, 100},
        whole_parameter("before", 0, 0, 1e6),
        whole_parameter("after", 0, 0, 1e6),
        whole_parameter("activation bits", 16, 2, 16),
        whole_parameter("weight bits", 16, 2, 16),
        ignored("bias bits"),
        ignored("table bits"),
        ignored("multiplier bits")},
       [](refinement_job& job, numbers given) {
         const auto [widen, alpha, before, after, activation_bits, weight_bits] = unpacked<6>(given);
         if (widen != 0) {
           widen_around_normalisations(
               job, {count(before), count(after), static_cast<int>(activation_bits), static_cast<int>(weight_bits)});
         }
         correct_normalisations(job, alpha);
       }},
      {"adaround", tunes, train::soft_rounding_parameters(), train::adaround},
      {"adaquant", tunes, train::adaquant_parameters(), train::adaquant},
      {"brecq", tunes, train::soft_rounding_parameters(), train::brecq},
      {"qdrop", tunes, train::soft_rounding_parameters(), train::qdrop},
      {"finetune", tunes, train::finetune_parameters(), train::finetune},
  };
  return methods;
}

}  // namespace requant::detail
