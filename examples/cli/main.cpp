// The requant command.
#include <csignal>

#include "commands.hpp"

int main(int count, char** words) {
  // A closed pipe and a file past its quota become failed writes, which are reported.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  cli::stop_cleanly_on_signals();
  return cli::run_command(count, words);
}
