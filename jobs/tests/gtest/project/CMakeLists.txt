# ctest entries labelled as TheRock labels them, around the program that PROGRAM names.
cmake_minimum_required(VERSION 3.22)
project(labels NONE)
enable_testing()

function(entry name filter labels)
  add_test(NAME ${name} COMMAND ${PROGRAM} --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 300 ENVIRONMENT "CASES=3;NOTE=a \"b\" $c")
endfunction()

entry(quick "*/0:*/1" "quick;smoke")
entry(quick_gfx11X "*/0:*/1-*/0" "quick;ex_gpu_gfx11X")
entry(quick_gfx115X "*/0:*/1-*/1" "quick;ex_gpu_gfx115X")
entry(quick_dropped "*" "quick;quick_exclude")
entry(quick_disabled "*" "quick")
set_tests_properties(quick_disabled PROPERTIES DISABLED ON)
entry(full "*" "full")
entry(multigpu "*" "multigpu_full")
add_subdirectory(extra)
