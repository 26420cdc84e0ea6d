# requant-operators: what this project's own programs would each take minutes to compile, compiled once.

# The built-in operators have a source file for each family. Those that take little of a network's time share a file,
# named after the first, and so parse and compile their common code once.
set(compiled_with_reduction control indexing logic)
set(compiled_with_targets qdq stated)
set(compiled_with_vision detection signal)

file(GLOB families CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include/requant/ops
  include/requant/ops/*/family.hpp)
list(TRANSFORM families REPLACE "/family.hpp" "")
foreach(family IN LISTS families)
  list(REMOVE_ITEM families ${compiled_with_${family}})
endforeach()

set(generated ${PROJECT_BINARY_DIR}/operators)
foreach(family IN LISTS families)
  set(includes "")
  set(registrations "")
  foreach(member IN ITEMS ${family} ${compiled_with_${family}})
    string(APPEND includes "#include <requant/ops/${member}/family.hpp>\n")
    string(APPEND registrations "  requant::register_family(operators, requant::ops::${member}_family{});\n")
  endforeach()
  file(CONFIGURE OUTPUT ${generated}/${family}.cpp CONTENT [[
@includes@#include <requant/runtime/register.hpp>

void add_@family@_family(requant::registry& operators) {
@registrations@}
]] @ONLY)
  list(APPEND family_sources ${generated}/${family}.cpp)
  string(APPEND declarations "void add_${family}_family(requant::registry&);\n")
  string(APPEND calls "    add_${family}_family(all);\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/builtin.cpp CONTENT [[
#include <requant/runtime/builtin.hpp>

@declarations@
const requant::registry& requant::builtin_operators() {
  static const registry operators = [] {
    registry all;
@calls@    return all;
  }();
  return operators;
}
]] @ONLY)

# Each table that names much code has a file too: the importers' rules, and the refinements.
function(add_table name options header function table)
  set(source ${PROJECT_BINARY_DIR}/tables/${name}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT [[
#include <requant/@header@s.hpp>
#include <requant/@header@_table.hpp>

auto requant::detail::@function@() -> decltype(@function@()) { return @table@; }
]] @ONLY)
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${options}")
  target_sources(requant-operators PRIVATE ${source})
endfunction()

add_library(requant-operators STATIC EXCLUDE_FROM_ALL)
add_table(refinements "" pipeline/refine/method refinement_methods "refinement_table()")
add_table(compass -O0 io/compass/rule compass::rule_families rule_table)
add_table(onnx -O0 io/onnx/rule onnx::rule_families rule_table)
target_sources(requant-operators PRIVATE ${generated}/builtin.cpp ${family_sources})
target_compile_definitions(requant-operators PUBLIC REQUANT_PRECOMPILED_OPERATORS REQUANT_PRECOMPILED_TABLES)
target_link_libraries(requant-operators PUBLIC requant-program)
