// A limit on the size of files stands for a full disk. Unless it is ignored, its signal kills the writer in mid-write.
#include <doctest/doctest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iterator>
#include <string>
#include <vector>

#include <requant/data/numpy.hpp>
#include <requant/model_files.hpp>
#include <requant/quantize/quantize.hpp>

#include "support/networks.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::pipeline_tests {
namespace {

using file_writer = std::function<void(const std::filesystem::path&)>;

constexpr int cannot_write = 3;

std::string text_in(const std::filesystem::path& path) { return std::string(mapped_file(path).text()); }

/// The status of a child that writes with room for 1000 bytes a file.
int status_of_writing(const file_writer& write, const std::filesystem::path& path, bool is_killed) {
  const pid_t child = ::fork();
  if (child == 0) {
    const rlimit little_room{1000, 1000};
    const rlimit no_dump{0, 0};
    ::setrlimit(RLIMIT_FSIZE, &little_room);
    ::setrlimit(RLIMIT_CORE, &no_dump);
    std::signal(SIGXFSZ, is_killed ? SIG_DFL : SIG_IGN);
    try {
      write(path);
    } catch (const error& refusal) {
      std::_Exit(std::string(refusal.what()).find("cannot write") != std::string::npos ? cannot_write : 1);
    }
    std::_Exit(0);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  return status;
}

/// `write` is given the first of `names`.
void check_earlier_files_stay(const std::vector<std::string>& names, const file_writer& write) {
  INFO(names.front());
  const temporary_folder folder;
  for (const std::string& name : names) {
    write_file(folder / name, "earlier");
  }
  const int on_a_full_disk = status_of_writing(write, folder / names.front(), false);
  CHECK((WIFEXITED(on_a_full_disk) && WEXITSTATUS(on_a_full_disk) == cannot_write));
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == std::ssize(names));

  const int when_killed = status_of_writing(write, folder / names.front(), true);
  CHECK((WIFSIGNALED(when_killed) && WTERMSIG(when_killed) == SIGXFSZ));
  for (const std::string& name : names) {
    CHECK(text_in(folder / name) == "earlier");
  }
}

}  // namespace

TEST_CASE("a full disk or a kill in mid-write leaves every kind of earlier output whole") {
  network net;
  const graph model = net.ending_in({net.add("Linear", {net.input({1, 64}), net.weights({64, 64})})});
  sample_list samples = net.samples(2, {1, 64});
  const graph integers = quantize(model, samples, {.scheme = "w8a8"}).model;

  for (const char* name : {"out.rq", "out.onnx", "out.hpp"}) {
    check_earlier_files_stay({name}, [&](const auto& path) { save_model(integers, path); });
  }
  check_earlier_files_stay({"out.txt", "out.bin"}, [&](const auto& path) { save_model(model, path); });
  check_earlier_files_stay({"out.rqs"}, [&](const auto& path) { save_statistics(calibrate(model, samples), path); });
  for (const char* name : {"out.npy", "out.npz"}) {
    check_earlier_files_stay({name}, [&](const auto& path) {
      array_writer arrays(path, {"y"}, 1);
      arrays.append(std::vector{net.noise({64, 64})});
      arrays.commit();
    });
  }
}

TEST_CASE("a program that is told to stop leaves no temporary file") {
  const temporary_folder folder;
  const auto stop_before_commit = [](const std::filesystem::path& path) {
    detail::output_file file(path);
    file.append("half");
    file.finish();
    abandon_unfinished_files();
    std::_Exit(0);
  };
  CHECK(status_of_writing(stop_before_commit, folder / "out.rq", false) == 0);
  CHECK(std::filesystem::is_empty(folder.path()));
}

TEST_CASE("no output replaces an input, by any path or link") {
  network net;
  const temporary_folder folder;
  save_model(net.ending_in({net.add("Linear", {net.input({1, 4}), net.weights({4, 4})})}), folder / "m.txt");
  std::filesystem::create_symlink(folder / "m.bin", folder / "soft.rq");
  std::filesystem::create_hard_link(folder / "m.bin", folder / "hard.rq");
  const std::string constants = text_in(folder / "m.bin");
  {
    const protected_inputs inputs;
    detail::output_file opened_first(folder / "m.txt");
    const graph model = load_model(folder / "m.txt");
    for (const char* name : {"m.txt", "./m.txt", "soft.rq", "hard.rq"}) {
      CHECK_THROWS_WITH(save_model(model, folder / name), doctest::Contains("which is an input"));
    }
    CHECK_THROWS_WITH(opened_first.commit(), doctest::Contains("m.txt, which is an input"));
    save_model(model, folder / "other.rq");
    save_model(model, folder / "other.rq");
  }
  CHECK(text_in(folder / "m.bin") == constants);

  std::filesystem::rename(folder / "m.bin", folder / "weights.bin");
  CHECK_THROWS_WITH(save_model(load_model(folder / "other.rq"), folder / "weights.txt"),
                    doctest::Contains("weights.bin: cannot write: it exists"));
}

}  // namespace requant::test::pipeline_tests
