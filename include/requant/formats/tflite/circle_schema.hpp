// What Samsung's .circle files add to the layout of .tflite files, which they otherwise share.
#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

#include <requant/formats/tflite/schema.hpp>

namespace requant::detail::tflite {

/// One of the two formats with this layout.
struct file_format {
  std::string_view extension;
  std::string_view identifier;
  std::uint32_t version;

  friend constexpr bool operator==(const file_format&, const file_format&) = default;
};

inline constexpr file_format tflite_format{".tflite", file_identifier, schema_version};
inline constexpr file_format circle_format{".circle", "CIR0", 0};

/// Circle numbers its own operators from -2 down.
struct circle_builtin {
  static constexpr builtin instance_norm{-2};
  static constexpr builtin gru{-5};
  static constexpr builtin rms_norm{-6};
};

/// `name_of`, with Circle's own operators.
constexpr std::string_view circle_name_of(builtin code) {
  constexpr std::string_view names[] = {"INSTANCE_NORM", "BCQ_FULLY_CONNECTED", "BCQ_GATHER", "GRU", "RMS_NORM",
                                        "ROPE",          "RUN_MODEL",           "ATTENTION"};
  const std::int64_t index = -2 - static_cast<std::int64_t>(code);
  return 0 <= index && index < std::ssize(names) ? names[index] : name_of(code);
}

/// Both stand where .tflite has other fields.
struct circle_fields {
  static constexpr field<std::int8_t> data_format{5};        ///< of a subgraph; 0 has the channels last
  static constexpr field<std::int8_t> compression_type{10};  ///< of a tensor
};

struct instance_norm_options {
  static constexpr options_type type{254};
  static constexpr field<float> epsilon{0};
  static constexpr field<activation_kind> activation{1};
};

struct gru_options {
  static constexpr options_type type{251};
  static constexpr field<activation_kind> activation{0};
  static constexpr field<bool> return_sequences{1};
  static constexpr field<bool> time_major{2};
};

struct rms_norm_options {
  static constexpr options_type type{250};
  static constexpr field<float> epsilon{0};
};

}  // namespace requant::detail::tflite
