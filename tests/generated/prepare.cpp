// The interpreter's side of tests/generated/run.sh.
//
//   prepare networks FOLDER               writes NAME.rq, in float, and its samples NAME.npy, for each of networks.hpp
//   prepare record MODEL.rq DATA OUT      writes the bytes of the inputs and outputs of up to 16 samples
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include <requant/data/data_files.hpp>
#include <requant/data/numpy.hpp>
#include <requant/files/output_file.hpp>
#include <requant/runtime/rq.hpp>

#include "generated/networks.hpp"

namespace {

using namespace requant;

constexpr std::size_t most_samples = 16;

void write_networks(const std::filesystem::path& folder) {
  const std::map<std::string, graph> networks{{"convolutions", test::convolutions()},
                                              {"attention", test::attention()},
                                              {"movement", test::movement()},
                                              {"chains", test::chains()},
                                              {"stream", test::stream()}};
  for (const auto& [name, model] : networks) {
    write_file(folder / (name + ".rq"), to_rq(model));
    array_writer samples(folder / (name + ".npy"), {"x"}, most_samples);
    test::network source;
    for (std::size_t index = 0; index < most_samples; ++index) {
      samples.append(std::vector{source.noise(declared_shapes(model).front())});
    }
    samples.commit();
  }
}

void record(const std::string& model_file, const std::string& data_file, const std::string& record_file) {
  session interpreter(from_rq(mapped_file(model_file).bytes()));
  data_files samples(interpreter.model(), data_file);
  detail::output_file out(record_file);
  for (std::size_t index = 0; index < std::min(samples.size(), most_samples); ++index) {
    const std::vector<tensor> inputs = samples.sample(index);
    for (const std::vector<tensor>& side : {inputs, interpreter.run(inputs)}) {
      for (const tensor& port : side) {
        out.append(port.bytes());
      }
    }
  }
  out.commit();
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> given(words + 1, words + count);
  given.at(0) == "networks" ? write_networks(given.at(1)) : record(given.at(1), given.at(2), given.at(3));
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
