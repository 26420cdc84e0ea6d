#include <doctest/doctest.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/job/build_cfg.hpp>
#include <requant/compass/job/configuration.hpp>
#include <requant/files/file.hpp>

namespace requant::detail::cfg::compass_tests {
namespace {

using doctest::Contains;
using fields = std::map<std::string, std::string>;

configuration with(const std::string& name, const std::string& value) { return configuration(fields{{name, value}}); }

layer layer_called(std::int64_t id, const std::string& name, const std::string& type, const std::string& method = "") {
  layer made;
  made.id = id;
  made.name = name;
  made.type = type;
  made.set("method", method);
  return made;
}

TEST_CASE("a .cfg file reads the same however it was saved") {
  const fields clean{{"graph", "my models/a.txt"}, {"weight_bits", "8 & <[(0,3)]:4>"}};
  for (const std::string_view contents : {
           "[Common]\ngraph = my models/a.txt\nweight_bits = 8 & <[(0,3)]:4>",
           "\xEF\xBB\xBF[Common]\r\ngraph = my models/a.txt\r\nweight_bits = 8 & <[(0,3)]:4>\r\n",
           "\n# a comment\n[COMMON] \n\n\tGraph:my models/a.txt  \n ; another\nWEIGHT_BITS=8 & <[(0,3)]:4>\t\n\n",
           "# a comment\r[Common]\rgraph = my models/a.txt\xC2\xA0\rweight_bits = 8 & <[(0,3)]:4>\r",
           "[Common]\ngraph = my models/a.txt\nweight_bits = 8 &\n    <[(0,3)]:4>\n",
       }) {
    CHECK(job_fields(cfg_reader::read(contents)) == clean);
  }
}

TEST_CASE("a .cfg file that could be misread is refused, with its line") {
  CHECK_THROWS_WITH(cfg_reader::read("graph = a"), Contains("line 1: the file must start with [Common]"));
  CHECK_THROWS_WITH(cfg_reader::read("[Common]\nbin = a\nBin = b"), Contains("line 3: bin is given twice"));
  CHECK_THROWS_WITH(cfg_reader::read("[Common]\nmodel_name = a # b"), Contains("a line of its own"));
  CHECK_THROWS_WITH(cfg_reader::read("[Common]\noutput_dir = \"a\""), Contains("quotes"));
  CHECK_THROWS_WITH(cfg_reader::read("[Common]\n[Optimiser]"), Contains("not [Optimiser]"));
  CHECK_THROWS_WITH(cfg_reader::read("[Common]\ndump"), Contains("expected 'field = value'"));
  CHECK_THROWS_WITH(cfg_reader::read("# a\r[Common]\rdump"), Contains("line 3: expected"));
  CHECK_THROWS_WITH(cfg_reader::read(std::string_view("\xFF\xFE[\0C\0", 6)), Contains("UTF-16"));
  CHECK_THROWS_WITH(cfg_reader::read("[Common]\nbin =\u00A0x"), Contains("no-break space"));
  CHECK_THROWS_WITH(cfg_reader::read(""), Contains("no [Common]"));
}

fields of_build_cfg(const std::string& parser, const std::string& optimizer) {
  return job_fields(cfg_reader::read("[Common]\nmode = build\n[Parser]\nmodel_name = net\n" + parser +
                                     "\n  [optimizer]\n" + optimizer + "\n[GBuilder]\noutputs = 'net.cix' # ours\n"));
}

TEST_CASE("a build.cfg gives the fields of [Optimizer], and the model of [Parser]") {
  const std::string onnx = "input_model = net.onnx\ninput = a,b\ninput_shape = [1, 3],[1]\noutput_dir = parsed";
  CHECK(of_build_cfg(onnx, "output_dir = out") == fields{{"graph", "net.onnx"},
                                                         {"model_name", "net"},
                                                         {"output_dir", "out"},
                                                         {"parser_input", "a,b"},
                                                         {"parser_input_shape", "[1, 3],[1]"},
                                                         {"parser_output", ""}});
  CHECK(of_build_cfg(onnx, "graph = own.txt\nmodel_name = own") == fields{{"graph", "own.txt"}, {"model_name", "own"}});
  CHECK_THROWS_WITH(job_fields(cfg_reader::read("[Common]\nweight_bits = 4\n[Optimizer]")),
                    Contains("weight_bits is under [Common]"));
}

TEST_CASE("a build.cfg needs the Parser's IR where the ONNX model would be another") {
  CHECK_THROWS_WITH(
      of_build_cfg("input_model = net.onnx", "weight_bits = 8 & <[ (3,4)]:16>"),
      Contains("weight_bits counts layers as the Parser does, so the job needs the Parser's float IR, and "
               "there is no net.txt"));
  CHECK_THROWS_WITH(of_build_cfg("input_model = net.pb", ""), Contains("not an .onnx file"));
  CHECK_THROWS_WITH(of_build_cfg("input_model = net.onnx\ndetection_postprocess = yolo", ""), Contains("adds layers"));
}

TEST_CASE("ids come before types and types before names, whatever their order, and the JSON before all") {
  configuration config = with("weight_bits", "8 & <{head.*}:6> <{he}:7> <[convolution, SIGMOID]:4> <[(0,3),(9,9)]:16>");
  const auto bits = [&](const layer& subject) { return config.of(subject, "weight_bits"); };
  CHECK(bits(layer_called(3, "head", "Convolution")) == "16");
  CHECK(bits(layer_called(9, "x", "Pad")) == "16");
  CHECK(bits(layer_called(4, "head", "Convolution")) == "4");
  CHECK(bits(layer_called(4, "x", "Conv")) == "4");
  CHECK(bits(layer_called(4, "x", "Activation", "Sigmoid")) == "4");
  CHECK(bits(layer_called(4, "head2", "Pad")) == "6");
  CHECK(bits(layer_called(4, "hello", "Pad")) == "7");
  CHECK(bits(layer_called(4, "ahead", "Pad")) == "8");
  config.set_for_layer("head", field_called("weight_bits"), "5");
  CHECK(bits(layer_called(3, "head", "Convolution")) == "5");
}

TEST_CASE("a pattern may hold the characters of the scoping syntax") {
  const configuration config = with("activation_bits", "8&<{a[0-9]{2}:x>}:16>");
  CHECK(config.of(layer_called(0, "a12:x>", "Pad"), "activation_bits") == "16");
  CHECK(config.of(layer_called(0, "a1:x>", "Pad"), "activation_bits") == "8");
}

TEST_CASE("a pattern matches from the start of a name, and never backtracks") {
  struct row {
    const char* pattern;
    std::string name;
    bool matches;
  };
  const std::string long_name(1000, 'a');
  for (const row& each : std::vector<row>{{"{conv\\d{1,2}$}", "conv12", true},
                                          {"{conv\\d{1,2}$}", "conv123", false},
                                          {"{.*?/(q|k)_[^(]}", "block/k_proj", true},
                                          {"{(?!head)(?!tail).+}", "body", true},
                                          {"{(?!head)(?!tail).+}", "tail1", false},
                                          {"{(.*)*x}", long_name, false},
                                          {"{(a|a|)+$}", long_name, true}}) {
    INFO(each.pattern);
    CHECK(scope(each.pattern).contains(layer_called(0, each.name, "Pad")) == each.matches);
  }
  CHECK(scope("{head}", true).contains(layer_called(0, "HEAD", "Pad")));
  CHECK_THROWS_WITH(scope("{a}").contains(layer_called(0, long_name + "a", "Pad")), Contains("limit of 1000"));
}

TEST_CASE("a pattern that could take too long is refused") {
  for (const auto& entry : fields{{"{((a{30}){30}){30}}", "its repeats take it past the limit of 1000"},
                                  {"{a{99999999999}}", "is outside 0 to 1000"},
                                  {"{(?=.*(?!.*x))}", "a lookahead cannot hold another"},
                                  {"{(a)\\1}", "a back-reference is not supported"},
                                  {"{[[:alpha:])]}", "a class cannot hold [:"},
                                  {"{" + std::string(1001, '(') + "}", "limit of 1000 characters"}}) {
    CHECK_THROWS_WITH_AS(scope(entry.first).words(), Contains(entry.second.c_str()), error);
  }
}

TEST_CASE("a wrong field or value is named") {
  CHECK_THROWS_WITH(with("weigth_bits", "4"), "there is no field 'weigth_bits'; did you mean 'weight_bits'?");
  CHECK_THROWS_WITH(with("weight_bits", "3"), "weight_bits: '3' is outside 4 to 16");
  CHECK_THROWS_WITH(with("weight_bits", "8&<[Pad]:8.5>"), "weight_bits: '8.5' is not a whole number");
  CHECK_THROWS_WITH(with("weight_bits", "8&<[(3,1)]:4>"), Contains("runs backwards"));
  CHECK_THROWS_WITH(with("weight_bits", "8&<{(}:4>"), Contains("not a regular expression"));
  CHECK_THROWS_WITH(with("weight_bits", "8&[Pad]:4"), Contains("expected <"));
  CHECK_THROWS_WITH(with("weight_bits", "8&"), Contains("expected <"));
  CHECK_THROWS_WITH(with("dump", "yes"), "dump: 'yes' is not one of [true, false]");
  CHECK_THROWS_WITH(with("histc_bins", "2 048"), Contains("not a whole number"));
}

TEST_CASE("no field is silently ignored, and a default draws no complaint") {
  for (const field& subject : field_table::all) {
    INFO(subject.name);
    const configuration config = with(std::string(subject.name), std::string(subject.fallback));
    CHECK(config.warnings().empty());
    CHECK(config[subject.name] == subject.fallback);
  }
  CHECK(with("min_compatible_zhouyi_target", "X2_1204").warnings().empty());
  CHECK(with("Dump", "TRUE").flag("dump"));
  CHECK(with("weight_bits", "").count("weight_bits") == 8);
  CHECK(with("with_winograd", "False & <[Convolution]:True>").warnings().at(0).starts_with("with_winograd = True"));
  CHECK_THROWS_WITH(with("compat_quantized_model", "true"), Contains("closed library"));
  CHECK_THROWS_WITH(with("qconfig", "Mine"), Contains("opt_config"));
}

TEST_CASE("the manual lists the fields as requant --field does") {
  CHECK(mapped_file("docs/compass-fields.md").text() == field_list());
}

}  // namespace
}  // namespace requant::detail::cfg::compass_tests
