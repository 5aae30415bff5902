// Uses libkeel.dll as any program would, and prints what it sees. Its arguments come on standard input, a
// line each, since those of `main` are not UTF-8: the model, a plugin folder, and then providers.
#include <algorithm>
#include <future>
#include <iostream>
#include <keel/keel.hpp>

namespace {

std::vector<float> run(const keel::Session& session, const std::vector<float>& x) {
  const keel::Value y = session.run({{"x", keel::Value::copy_of<float>(x, {std::ssize(x) / 4, 4})}})[0];
  return {y.span<float>().begin(), y.span<float>().end()};
}

void report(const keel::Session& session) {
  const std::vector<float> x{1, -5, 2, 0, 0, 0, 0, -9};
  const std::vector<float> y = run(session, x);
  std::cout << "y:";
  for (const float element : y) std::cout << ' ' << element;

  // Batches of up to 64 KiB, so that some come straight from the system.
  const auto agrees = [&](int doublings) {
    std::vector<float> input, expected;
    for (int i = 0; i < 1 << doublings; ++i) {
      input.insert(input.end(), x.begin(), x.end());
      expected.insert(expected.end(), y.begin(), y.end());
    }
    return run(session, input) == expected;
  };
  std::vector<std::future<bool>> runs(12);
  for (int i = 0; i < std::ssize(runs); ++i) runs[i] = std::async(std::launch::async, agrees, i);
  std::cout << "\nconcurrent runs that agree: " << std::ranges::count_if(runs, &std::future<bool>::get);
  std::cout << "\nthe device holds memory: " << (session.allocator("sample:0").stats()["DeviceBytes"] > 0);
}

}  // namespace

int main() {
  try {
    std::string model, folder;
    std::getline(std::getline(std::cin, model), folder);
    keel::Options options;
    options.plugin_path(folder).threads(2);
    for (std::string provider; std::getline(std::cin, provider);) options.provider(provider);
    report(keel::Session(model, options));
  } catch (const keel::Error& error) {
    std::cout << error.what();
  }
}
