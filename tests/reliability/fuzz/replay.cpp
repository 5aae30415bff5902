// Stands in for libFuzzer, with any compiler: fuzz_NAME MUTANTS FILE... tries each file, and that many seeded
// changes of it. The input being tried is in the file `latest`, in the working directory.
#include <cstring>
#include <fstream>
#include <random>

#include "files.hpp"
#include "target.hpp"

#pragma weak LLVMFuzzerCustomMutator

namespace {
std::mt19937 random_bits;  // NOLINT(bugprone-random-generator-seed): every run tries the same inputs
}

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t /*max_size*/) {
  if (size == 0) return 0;
  const size_t at = random_bits() % size, other = random_bits() % size;
  switch (random_bits() % 5) {
    case 0:
      return at;
    case 1:
      std::memmove(data + at, data + at + 1, size - at - 1);
      return size - 1;
    case 2:
      data[at] = data[other];
      return size;
    case 3:
      data[at] ^= 1 << random_bits() % 8;
      return size;
    default:
      data[at] = random_bits();
      return size;
  }
}

int main(int count, char** arguments) try {
  keel::fuzz::insist(count > 2, "usage: fuzz_NAME MUTANTS FILE...");
  const int mutants = std::stoi(arguments[1]);
  size_t tried = 0;
  std::ofstream latest("latest", std::ios::binary);
  for (const char* file : std::span(arguments + 2, arguments + count)) {
    const std::string original = keel::command::read_file(file);
    for (int i = 0; i <= mutants; ++i, ++tried) {
      std::vector<uint8_t> input(original.begin(), original.end());
      input.resize(original.size() + 1024);
      size_t size = original.size();
      for (int changes = i == 0 ? 0 : 1 + i % 2; changes > 0; --changes) {
        size = LLVMFuzzerCustomMutator
                   ? LLVMFuzzerCustomMutator(input.data(), size, input.size(), random_bits())
                   : LLVMFuzzerMutate(input.data(), size, input.size());
      }
      latest.seekp(0) << keel::fuzz::as_text(input.data(), size) << std::flush;
      std::filesystem::resize_file("latest", size);
      LLVMFuzzerTestOneInput(input.data(), size);
    }
  }
  std::printf("%zu\n", tried);
} catch (const std::exception& error) {
  keel::fuzz::insist(false, error.what());
}
