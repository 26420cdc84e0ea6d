// Signal processing.
#pragma once

#include <string>
#include <string_view>

#include <requant/graph/family.hpp>

namespace requant::ops {

/// The discrete Fourier transform as a matrix [samples * parts, results * parts], whose complex numbers are pairs.
///
/// Input 0 is [samples, parts], with one part for a real signal and two for a complex one. Input 1, if given, is the
/// length to which the signal is cut or padded. A one-sided transform gives only the first half of the spectrum, and
/// its inverse takes that half and gives a real signal.
struct dft_matrix {
  static constexpr std::string_view name = "DftMatrix";

  bool inverse = false;
  bool onesided = false;

  void fields(auto& visit) {
    visit("inverse", inverse);
    visit("onesided", onesided);
  }
};

/// (bands, length of the transform, sample rate, lowest frequency, highest frequency) -> [length / 2 + 1, bands]
///
/// Each column is a triangle. Their corners are evenly spaced in mels, and rounded down to whole bins.
struct mel_weight_matrix {
  static constexpr std::string_view name = "MelWeightMatrix";
};

/// Random floats in the shape that input 0 lists. Element i follows from the seed and i alone, in every run.
struct noise {
  static constexpr std::string_view name = "Noise";

  std::string distribution = "uniform";  ///< on [0, 1); or the standard "normal" or "gumbel"
  float seed = 0;

  void fields(auto& visit) {
    visit("distribution", distribution);
    visit("seed", seed);
  }
};

using signal_family = family<dft_matrix, mel_weight_matrix, noise>;

}  // namespace requant::ops
