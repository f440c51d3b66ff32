kiln_test(cuda kiln_selftest kiln_test_support)
