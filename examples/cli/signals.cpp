// Ending without temporary files when the command is told to stop.
#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>

#include <requant/files/output_file.hpp>

#include "commands.hpp"

namespace cli {
namespace {

void wait_and_stop(sigset_t watched) {
  int received = 0;
  if (sigwait(&watched, &received) != 0) return;
  requant::abandon_unfinished_files();
  pthread_sigmask(SIG_UNBLOCK, &watched, nullptr);
  std::raise(received);  // so that the caller sees what ended it
}

}  // namespace

void stop_cleanly_on_signals() {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    struct sigaction inherited{};
    sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&watched, signal);
  }
  pthread_sigmask(SIG_BLOCK, &watched, nullptr);
  try {
    std::thread(wait_and_stop, watched).detach();
  } catch (const std::system_error&) {
    pthread_sigmask(SIG_UNBLOCK, &watched, nullptr);
  }
}

}  // namespace cli
