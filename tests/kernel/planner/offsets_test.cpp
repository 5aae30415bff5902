#include "planner/offsets.hpp"

#include <boost/test/unit_test.hpp>
#include <random>

using namespace keel::host;

BOOST_AUTO_TEST_SUITE(offsets)

BOOST_AUTO_TEST_CASE(a_growing_chain_needs_only_its_peak) {
  // In execution order each block is too large for the gap that its grandparent left.
  std::vector<Block> blocks{{64, 0, 1}, {128, 1, 2}, {256, 2, 3}, {512, 3, 4}};
  const ArenaSize arena = assign_offsets(blocks);
  BOOST_CHECK_EQUAL(arena.peak_live_bytes, 768);
  BOOST_CHECK_EQUAL(arena.bytes, 768);
}

BOOST_AUTO_TEST_CASE(a_small_block_goes_first_where_that_leaves_less_waste) {
  // Largest first, the fourth block finds no gap beside the second and third.
  std::vector<Block> blocks{{16000, 0, 1}, {8000, 1, 2}, {12000, 2, 3}, {4400, 2, 2}};
  BOOST_CHECK_EQUAL(assign_offsets(blocks).bytes, 24400);
}

BOOST_AUTO_TEST_CASE(blocks_that_live_together_never_overlap) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::vector<Block> blocks(60);
    for (uint32_t i = 0; i < blocks.size(); ++i) {
      blocks[i] = {64 * (random() % 40), i / 2, static_cast<uint32_t>(i / 2 + random() % 6)};
    }
    const ArenaSize arena = assign_offsets(blocks);
    bool apart = arena.bytes >= arena.peak_live_bytes;
    for (const Block& a : blocks) {
      apart &= a.offset % 64 == 0 && a.offset + a.size <= arena.bytes;
      for (const Block& b : blocks) {
        const bool together = &a != &b && a.first <= b.last && b.first <= a.last && a.size > 0 && b.size > 0;
        apart &= !together || a.offset + a.size <= b.offset || b.offset + b.size <= a.offset;
      }
    }
    BOOST_CHECK_MESSAGE(apart, "seed " << seed);
  }
}

// A search through the live blocks, or through the gaps, would take 10^11 steps.
BOOST_AUTO_TEST_CASE(a_million_blocks_refill_and_merge_their_gaps) {
  constexpr uint32_t kWide = 700'000;
  std::vector<Block> blocks(kWide);
  for (uint32_t i = 0; i < kWide; ++i) blocks[i] = {64, 0, i % 2};
  blocks.insert(blocks.end(), kWide / 2, {64, 1, 1});
  blocks.push_back({size_t{64} * kWide, 2, 2});
  const ArenaSize arena = assign_offsets(blocks);
  BOOST_CHECK_EQUAL(arena.peak_live_bytes, 64 * kWide);
  BOOST_CHECK_EQUAL(arena.bytes, 64 * kWide);
}

BOOST_AUTO_TEST_SUITE_END()
