// The interpreter's side of tests/generated/run.sh.
//
//   prepare networks FOLDER               writes NAME.rq, in float, and its samples NAME.npy, for each of networks.hpp
//   prepare operators FOLDER              writes NAME.hpp and the records for each of operator_networks.hpp, and
//                                         prints the names
//   prepare record MODEL.rq DATA OUT      writes the bytes of the inputs and outputs of up to 16 samples
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include <requant/core/outcome.hpp>
#include <requant/data/data_files.hpp>
#include <requant/data/numpy.hpp>
#include <requant/files/output_file.hpp>
#include <requant/formats/cpp.hpp>
#include <requant/runtime/rq.hpp>

#include "generated/networks.hpp"
#include "generated/operator_networks.hpp"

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
  write_file(folder / "lookup.rq", to_rq(test::lookup()));
}

void append_ports(detail::output_file& out, const std::vector<tensor>& ports) {
  for (const tensor& port : ports) {
    out.append(port.bytes());
  }
}

void record(session& interpreter, data_source& samples, const std::filesystem::path& path) {
  detail::output_file out(path);
  for (std::size_t index = 0; index < std::min(samples.size(), most_samples); ++index) {
    const std::vector<tensor> inputs = samples.sample(index);
    append_ports(out, inputs);
    append_ports(out, interpreter.run(inputs));
  }
  out.commit();
}

void record_refused(session& interpreter, const std::vector<std::vector<tensor>>& samples,
                    const std::filesystem::path& path) {
  detail::output_file out(path);
  for (const std::vector<tensor>& inputs : samples) {
    detail::require(!attempt([&] { return interpreter.run(inputs); }), path.string(),
                    ": the interpreter takes a bad sample");
    append_ports(out, inputs);
  }
  out.commit();
}

void write_operators(const std::filesystem::path& folder) {
  for (auto& [name, net] : test::operator_networks()) {
    const std::string stem = name + "_model";
    write_file(folder / (stem + ".rq"), to_rq(net.model));
    write_cpp(net.model, folder / (stem + ".hpp"));
    session interpreter(net.model);
    sample_list samples = net.drawn(most_samples);
    record(interpreter, samples, folder / (stem + ".bin"));
    record_refused(interpreter, net.bad_samples(), folder / (stem + ".bin.refused"));
    std::cout << stem << ' ';
  }
}

void record_files(const std::string& model_file, const std::string& data_file, const std::string& record_file) {
  session interpreter(from_rq(mapped_file(model_file).bytes()));
  data_files samples(interpreter.model(), data_file);
  record(interpreter, samples, record_file);
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> given(words + 1, words + count);
  if (given.at(0) == "networks") {
    write_networks(given.at(1));
  } else if (given.at(0) == "operators") {
    write_operators(given.at(1));
  } else {
    record_files(given.at(1), given.at(2), given.at(3));
  }
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
