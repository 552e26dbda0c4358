set_directory_properties(PROPERTIES LABELS full)
add_test(NAME extra COMMAND ${PROGRAM} --gtest_brief=1 WORKING_DIRECTORY ${CMAKE_BINARY_DIR})
set_tests_properties(extra PROPERTIES ENVIRONMENT_MODIFICATION CASES=set:2)
