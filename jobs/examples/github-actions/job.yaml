# What workflow.yml runs: the build's own MIOpen tests, on whichever GPUs the runner has.
name: miopen
vars: {category: standard}
suites:
  - name: miopen
    kind: gtest
    require: code
    ctest: ${build}/bin/MIOpen
    category: ${category}
