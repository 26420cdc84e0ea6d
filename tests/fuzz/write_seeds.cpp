// fuzz-seeds FOLDER, from the project's root.
#include <iostream>

#include "fuzz/seeds.hpp"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: fuzz-seeds FOLDER\n";
    return 2;
  }
  requant::fuzz::seed_writer(argv[1]).write();
}
