# Tests that are skipped on a machine that is too small or has no GPU, and fail on a faulty one.
cmake_minimum_required(VERSION 3.18)
project(gated_tests NONE)
enable_testing()

find_program(GPUMEM gpumem REQUIRED)
set(GPUMEM_FLAGS "" CACHE STRING "A list of flags for every check, such as --api;vulkan")

# add_gated_test(name REQUIRE requirement... COMMAND program argument...)
function(add_gated_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "REQUIRE;COMMAND")
  list(TRANSFORM arg_REQUIRE PREPEND "--require=")
  add_test(NAME ${name} COMMAND ${GPUMEM} check ${arg_REQUIRE} ${GPUMEM_FLAGS} --fail-code 77 -- ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# For a program that you build, write COMMAND $<TARGET_FILE:my_test>.
add_gated_test(small_copy REQUIRE "alloc>=4M" "copy>=4M" COMMAND ${CMAKE_COMMAND} -E echo "small_copy ran")
add_gated_test(large_copy REQUIRE "alloc>=8G" "copy>=8G" COMMAND ${CMAKE_COMMAND} -E echo "large_copy ran")
