// The channels-last float32 kernels, as the SDK's layout pass adds them.
#pragma once

#include <keel/sdk/layout/channels_last.hpp>

#include "operator.hpp"

namespace keel::cpu {

extern const ChannelsLastKernels kChannelsLast;

void merge_convolutions(const Builder& builder, ConvPatterns& patterns, std::vector<bool>& taken);
void add_convolution(ChannelsLast& layout, const ConvPattern& pattern);
// For a pattern with a mean or with earlier ones, which add_convolution() hands on.
void add_separable(ChannelsLast& layout, const ConvPattern& last);
// A thin input is copied anyway, and that copy can change its layout too.
bool reads_planar(const ChannelsLast& layout, const ConvPattern& pattern);
void create_pooling(Setup& setup);
void create_channel_normalization(Setup& setup, const Activation& activation);
void create_channel_standardization(Setup& setup, const double* epsilon);

}  // namespace keel::cpu
