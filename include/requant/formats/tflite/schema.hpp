// The layout of .tflite files, for reading and writing alike: each table's fields, with their types and defaults.
#pragma once

#include <cstdint>
#include <string_view>

#include <requant/formats/tflite/builtins.hpp>

namespace requant::detail::tflite {

inline constexpr std::string_view file_identifier = "TFL3";
inline constexpr std::uint32_t schema_version = 3;

/// In an operator's inputs, an optional one that is left out.
inline constexpr std::int32_t no_tensor = -1;

// What a field holds, if not a number.
struct string_ref {};
struct table_ref {};
template <class Element>
struct vector_of {};

template <class T>
struct field {
  std::uint16_t id = 0;
  T fallback{};  ///< the value of a number that the file leaves out

  /// The field's place in its table's list of offsets, by which flatbuffers knows it.
  [[nodiscard]] constexpr std::uint16_t slot() const { return static_cast<std::uint16_t>(4 + 2 * id); }
};

enum class tensor_type : std::int8_t {
  float32 = 0,
  float16 = 1,
  int32 = 2,
  uint8 = 3,
  int64 = 4,
  string = 5,
  boolean = 6,
  int16 = 7,
  complex64 = 8,
  int8 = 9,
  float64 = 10,
  complex128 = 11,
  uint64 = 12,
  resource = 13,
  variant = 14,
  uint32 = 15,
  uint16 = 16,
  int4 = 17,
  bfloat16 = 18,
  int2 = 19,
  uint4 = 20,
  float8_e4m3fn = 21,
  float8_e5m2 = 22,
};

enum class activation_kind : std::int8_t { none, relu, relu_n1_to_1, relu6, tanh, sign_bit };
enum class padding_kind : std::int8_t { same, valid };
enum class mirror_mode : std::int8_t { reflect, symmetric };

/// Which table an operator's options are.
enum class options_type : std::uint8_t {
  none = 0,
  conv_2d = 1,
  depthwise_conv_2d = 2,
  concat_embeddings = 3,
  lsh_projection = 4,
  pool_2d = 5,
  svdf = 6,
  rnn = 7,
  fully_connected = 8,
  softmax = 9,
  concatenation = 10,
  add = 11,
  l2_norm = 12,
  local_response_normalization = 13,
  lstm = 14,
  resize_bilinear = 15,
  call = 16,
  reshape = 17,
  skip_gram = 18,
  space_to_depth = 19,
  embedding_lookup_sparse = 20,
  mul = 21,
  pad = 22,
  gather = 23,
  batch_to_space_nd = 24,
  space_to_batch_nd = 25,
  transpose = 26,
  reducer = 27,
  sub = 28,
  div = 29,
  squeeze = 30,
  sequence_rnn = 31,
  strided_slice = 32,
  exp = 33,
  top_k_v2 = 34,
  split = 35,
  log_softmax = 36,
  cast = 37,
  dequantize = 38,
  maximum_minimum = 39,
  arg_max = 40,
  less = 41,
  neg = 42,
  pad_v2 = 43,
  greater = 44,
  greater_equal = 45,
  less_equal = 46,
  select = 47,
  slice = 48,
  transpose_conv = 49,
  sparse_to_dense = 50,
  tile = 51,
  expand_dims = 52,
  equal = 53,
  not_equal = 54,
  shape = 55,
  pow = 56,
  arg_min = 57,
  fake_quant = 58,
  pack = 59,
  logical_or = 60,
  one_hot = 61,
  logical_and = 62,
  logical_not = 63,
  unpack = 64,
  floor_div = 65,
  square = 66,
  zeros_like = 67,
  fill = 68,
  bidirectional_sequence_lstm = 69,
  bidirectional_sequence_rnn = 70,
  unidirectional_sequence_lstm = 71,
  floor_mod = 72,
  range = 73,
  resize_nearest_neighbor = 74,
  leaky_relu = 75,
  squared_difference = 76,
  mirror_pad = 77,
  abs = 78,
  split_v = 79,
  unique = 80,
  reverse_v2 = 81,
  add_n = 82,
  gather_nd = 83,
  cos = 84,
  where = 85,
  rank = 86,
  reverse_sequence = 87,
  matrix_diag = 88,
  quantize = 89,
  matrix_set_diag = 90,
  hard_swish = 91,
  if_else = 92,
  while_loop = 93,
  depth_to_space = 94,
  non_max_suppression_v4 = 95,
  non_max_suppression_v5 = 96,
  scatter_nd = 97,
  select_v2 = 98,
  densify = 99,
  segment_sum = 100,
  batch_matmul = 101,
  cumsum = 102,
  call_once = 103,
  broadcast_to = 104,
  rfft2d = 105,
  conv_3d = 106,
  hashtable = 107,
  hashtable_find = 108,
  hashtable_import = 109,
  hashtable_size = 110,
  var_handle = 111,
  read_variable = 112,
  assign_variable = 113,
  random = 114,
  bucketize = 115,
  gelu = 116,
  dynamic_update_slice = 117,
  unsorted_segment_prod = 118,
  unsorted_segment_max = 119,
  unsorted_segment_min = 120,
  unsorted_segment_sum = 121,
  atan2 = 122,
  sign = 123,
  bitcast = 124,
  bitwise_xor = 125,
  right_shift = 126,
};

// ---- The tables of a model ------------------------------------------------------------------------------------------

struct model_fields {
  static constexpr field<std::uint32_t> version{0};
  static constexpr field<vector_of<table_ref>> operator_codes{1};
  static constexpr field<vector_of<table_ref>> subgraphs{2};
  static constexpr field<string_ref> description{3};
  static constexpr field<vector_of<table_ref>> buffers{4};
  static constexpr field<vector_of<table_ref>> metadata{6};
  static constexpr field<vector_of<table_ref>> signature_defs{7};
};

struct operator_code_fields {
  static constexpr field<std::int8_t> deprecated_builtin_code{0};
  static constexpr field<string_ref> custom_code{1};
  static constexpr field<std::int32_t> version{2, 1};
  static constexpr field<builtin> builtin_code{3};
};

struct subgraph_fields {
  static constexpr field<vector_of<table_ref>> tensors{0};
  static constexpr field<vector_of<std::int32_t>> inputs{1};
  static constexpr field<vector_of<std::int32_t>> outputs{2};
  static constexpr field<vector_of<table_ref>> operators{3};
  static constexpr field<string_ref> name{4};
};

struct tensor_fields {
  static constexpr field<vector_of<std::int32_t>> shape{0};
  static constexpr field<tensor_type> type{1};
  static constexpr field<std::uint32_t> buffer{2};
  static constexpr field<string_ref> name{3};
  static constexpr field<table_ref> quantization{4};
  static constexpr field<bool> is_variable{5};
  static constexpr field<table_ref> sparsity{6};
  static constexpr field<vector_of<std::int32_t>> shape_signature{7};
  static constexpr field<bool> has_rank{8};
  static constexpr field<std::uint32_t> external_buffer{10};
};

struct quantization_fields {
  static constexpr field<vector_of<float>> min{0};
  static constexpr field<vector_of<float>> max{1};
  static constexpr field<vector_of<float>> scale{2};
  static constexpr field<vector_of<std::int64_t>> zero_point{3};
  static constexpr field<std::uint8_t> details_type{4};
  static constexpr field<table_ref> details{5};
  static constexpr field<std::int32_t> quantized_dimension{6};
};

struct operator_fields {
  static constexpr field<std::uint32_t> opcode_index{0};
  static constexpr field<vector_of<std::int32_t>> inputs{1};
  static constexpr field<vector_of<std::int32_t>> outputs{2};
  static constexpr field<options_type> builtin_options_type{3};
  static constexpr field<table_ref> builtin_options{4};
  static constexpr field<vector_of<std::uint8_t>> custom_options{5};
  static constexpr field<std::int8_t> custom_options_format{6};
  static constexpr field<vector_of<std::int32_t>> intermediates{8};
};

struct buffer_fields {
  static constexpr field<vector_of<std::uint8_t>> data{0};
  static constexpr field<std::uint64_t> offset{1};
  static constexpr field<std::uint64_t> size{2};
};

struct metadata_fields {
  static constexpr field<string_ref> name{0};
  static constexpr field<std::uint32_t> buffer{1};
};

struct signature_fields {
  static constexpr field<vector_of<table_ref>> inputs{0};
  static constexpr field<vector_of<table_ref>> outputs{1};
  static constexpr field<string_ref> signature_key{2};
  static constexpr field<std::uint32_t> subgraph_index{4};
};

struct tensor_map_fields {
  static constexpr field<string_ref> name{0};
  static constexpr field<std::uint32_t> tensor_index{1};
};

// ---- The options that have fields -----------------------------------------------------------------------------------

struct conv_2d_options {
  static constexpr options_type type = options_type::conv_2d;
  static constexpr field<padding_kind> padding{0};
  static constexpr field<std::int32_t> stride_w{1};
  static constexpr field<std::int32_t> stride_h{2};
  static constexpr field<activation_kind> activation{3};
  static constexpr field<std::int32_t> dilation_w{4, 1};
  static constexpr field<std::int32_t> dilation_h{5, 1};
  static constexpr field<tensor_type> quantized_bias_type{6};
};

struct conv_3d_options {
  static constexpr options_type type = options_type::conv_3d;
  static constexpr field<padding_kind> padding{0};
  static constexpr field<std::int32_t> stride_d{1};
  static constexpr field<std::int32_t> stride_w{2};
  static constexpr field<std::int32_t> stride_h{3};
  static constexpr field<activation_kind> activation{4};
  static constexpr field<std::int32_t> dilation_d{5, 1};
  static constexpr field<std::int32_t> dilation_w{6, 1};
  static constexpr field<std::int32_t> dilation_h{7, 1};
};

struct depthwise_conv_2d_options {
  static constexpr options_type type = options_type::depthwise_conv_2d;
  static constexpr field<padding_kind> padding{0};
  static constexpr field<std::int32_t> stride_w{1};
  static constexpr field<std::int32_t> stride_h{2};
  static constexpr field<std::int32_t> depth_multiplier{3};
  static constexpr field<activation_kind> activation{4};
  static constexpr field<std::int32_t> dilation_w{5, 1};
  static constexpr field<std::int32_t> dilation_h{6, 1};
};

struct transpose_conv_options {
  static constexpr options_type type = options_type::transpose_conv;
  static constexpr field<padding_kind> padding{0};
  static constexpr field<std::int32_t> stride_w{1};
  static constexpr field<std::int32_t> stride_h{2};
  static constexpr field<activation_kind> activation{3};
  static constexpr field<tensor_type> quantized_bias_type{4};
};

struct pool_2d_options {
  static constexpr options_type type = options_type::pool_2d;
  static constexpr field<padding_kind> padding{0};
  static constexpr field<std::int32_t> stride_w{1};
  static constexpr field<std::int32_t> stride_h{2};
  static constexpr field<std::int32_t> filter_width{3};
  static constexpr field<std::int32_t> filter_height{4};
  static constexpr field<activation_kind> activation{5};
};

struct fully_connected_options {
  static constexpr options_type type = options_type::fully_connected;
  static constexpr field<activation_kind> activation{0};
  static constexpr field<std::int8_t> weights_format{1};
  static constexpr field<bool> keep_num_dims{2};
  static constexpr field<bool> asymmetric_quantize_inputs{3};
  static constexpr field<tensor_type> quantized_bias_type{4};
  static constexpr field<vector_of<std::uint8_t>> quant_spec{5};
};

struct batch_matmul_options {
  static constexpr options_type type = options_type::batch_matmul;
  static constexpr field<bool> adj_x{0};
  static constexpr field<bool> adj_y{1};
  static constexpr field<bool> asymmetric_quantize_inputs{2};
};

struct svdf_options {
  static constexpr options_type type = options_type::svdf;
  static constexpr field<std::int32_t> rank{0};
  static constexpr field<activation_kind> activation{1};
  static constexpr field<bool> asymmetric_quantize_inputs{2};
};

struct unidirectional_sequence_lstm_options {
  static constexpr options_type type = options_type::unidirectional_sequence_lstm;
  static constexpr field<activation_kind> activation{0};
  static constexpr field<float> cell_clip{1};
  static constexpr field<float> proj_clip{2};
  static constexpr field<bool> time_major{3};
  static constexpr field<bool> asymmetric_quantize_inputs{4};
  static constexpr field<bool> diagonal_recurrent_tensors{5};
};

struct softmax_options {
  static constexpr options_type type = options_type::softmax;
  static constexpr field<float> beta{0};
};

struct concatenation_options {
  static constexpr options_type type = options_type::concatenation;
  static constexpr field<std::int32_t> axis{0};
  static constexpr field<activation_kind> activation{1};
};

struct add_options {
  static constexpr options_type type = options_type::add;
  static constexpr field<activation_kind> activation{0};
  static constexpr field<bool> pot_scale_int16{1, true};
};

struct sub_options {
  static constexpr options_type type = options_type::sub;
  static constexpr field<activation_kind> activation{0};
  static constexpr field<bool> pot_scale_int16{1, true};
};

struct mul_options {
  static constexpr options_type type = options_type::mul;
  static constexpr field<activation_kind> activation{0};
};

struct div_options {
  static constexpr options_type type = options_type::div;
  static constexpr field<activation_kind> activation{0};
};

struct l2_norm_options {
  static constexpr options_type type = options_type::l2_norm;
  static constexpr field<activation_kind> activation{0};
};

struct local_response_normalization_options {
  static constexpr options_type type = options_type::local_response_normalization;
  static constexpr field<std::int32_t> radius{0};
  static constexpr field<float> bias{1};
  static constexpr field<float> alpha{2};
  static constexpr field<float> beta{3};
};

struct resize_bilinear_options {
  static constexpr options_type type = options_type::resize_bilinear;
  static constexpr field<bool> align_corners{2};
  static constexpr field<bool> half_pixel_centers{3};
};

struct resize_nearest_neighbor_options {
  static constexpr options_type type = options_type::resize_nearest_neighbor;
  static constexpr field<bool> align_corners{0};
  static constexpr field<bool> half_pixel_centers{1};
};

struct reshape_options {
  static constexpr options_type type = options_type::reshape;
  static constexpr field<vector_of<std::int32_t>> new_shape{0};
};

struct space_to_depth_options {
  static constexpr options_type type = options_type::space_to_depth;
  static constexpr field<std::int32_t> block_size{0};
};

struct depth_to_space_options {
  static constexpr options_type type = options_type::depth_to_space;
  static constexpr field<std::int32_t> block_size{0};
};

struct gather_options {
  static constexpr options_type type = options_type::gather;
  static constexpr field<std::int32_t> axis{0};
  static constexpr field<std::int32_t> batch_dims{1};
};

struct reducer_options {
  static constexpr options_type type = options_type::reducer;
  static constexpr field<bool> keep_dims{0};
};

struct squeeze_options {
  static constexpr options_type type = options_type::squeeze;
  static constexpr field<vector_of<std::int32_t>> squeeze_dims{0};
};

struct split_options {
  static constexpr options_type type = options_type::split;
  static constexpr field<std::int32_t> num_splits{0};
};

struct split_v_options {
  static constexpr options_type type = options_type::split_v;
  static constexpr field<std::int32_t> num_splits{0};
};

struct strided_slice_options {
  static constexpr options_type type = options_type::strided_slice;
  static constexpr field<std::int32_t> begin_mask{0};
  static constexpr field<std::int32_t> end_mask{1};
  static constexpr field<std::int32_t> ellipsis_mask{2};
  static constexpr field<std::int32_t> new_axis_mask{3};
  static constexpr field<std::int32_t> shrink_axis_mask{4};
  static constexpr field<bool> offset{5};
};

struct cast_options {
  static constexpr options_type type = options_type::cast;
  static constexpr field<tensor_type> in_data_type{0};
  static constexpr field<tensor_type> out_data_type{1};
};

struct arg_max_options {
  static constexpr options_type type = options_type::arg_max;
  static constexpr field<tensor_type> output_type{0};
};

struct arg_min_options {
  static constexpr options_type type = options_type::arg_min;
  static constexpr field<tensor_type> output_type{0};
};

struct shape_options {
  static constexpr options_type type = options_type::shape;
  static constexpr field<tensor_type> out_type{0};
};

struct pack_options {
  static constexpr options_type type = options_type::pack;
  static constexpr field<std::int32_t> values_count{0};
  static constexpr field<std::int32_t> axis{1};
};

struct unpack_options {
  static constexpr options_type type = options_type::unpack;
  static constexpr field<std::int32_t> num{0};
  static constexpr field<std::int32_t> axis{1};
};

struct one_hot_options {
  static constexpr options_type type = options_type::one_hot;
  static constexpr field<std::int32_t> axis{0};
};

struct leaky_relu_options {
  static constexpr options_type type = options_type::leaky_relu;
  static constexpr field<float> alpha{0};
};

struct mirror_pad_options {
  static constexpr options_type type = options_type::mirror_pad;
  static constexpr field<mirror_mode> mode{0};
};

struct cumsum_options {
  static constexpr options_type type = options_type::cumsum;
  static constexpr field<bool> exclusive{0};
  static constexpr field<bool> reverse{1};
};

struct gelu_options {
  static constexpr options_type type = options_type::gelu;
  static constexpr field<bool> approximate{0};
};

struct if_options {
  static constexpr options_type type = options_type::if_else;
  static constexpr field<std::int32_t> then_subgraph_index{0};
  static constexpr field<std::int32_t> else_subgraph_index{1};
};

struct while_options {
  static constexpr options_type type = options_type::while_loop;
  static constexpr field<std::int32_t> cond_subgraph_index{0};
  static constexpr field<std::int32_t> body_subgraph_index{1};
};

struct call_once_options {
  static constexpr options_type type = options_type::call_once;
  static constexpr field<std::int32_t> init_subgraph_index{0};
};

struct var_handle_options {
  static constexpr options_type type = options_type::var_handle;
  static constexpr field<string_ref> container{0};
  static constexpr field<string_ref> shared_name{1};
};

}  // namespace requant::detail::tflite
