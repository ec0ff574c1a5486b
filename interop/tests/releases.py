"""The tests that an older Java Paimon, or one outside UTC, cannot take part in."""

# The first tested release without the limit, the tests, and the limit.
JAVA_LIMITS = [
    ((2, 1), r"are_identical\[(float|double|varchar|string|timestamp_[69])", "leaves ids unsorted"),
    ((2, 0), r"test_btree|-indexed]", "has no pk-btree index"),
    ((1, 3), r"vectors_64", "has no 64-bit vectors"),
    ((1, 3), r"index-file-in-data|pk_dv_index_in_data|function.type-mod", "lacks that option"),
    ((1, 3), r"java\[append_complex_data|test_key\[timestamp_9", "fails on its times before 1970"),
    ((1, 3), r"from_java\[(remove_on_delete|sequence_group)", "fails on its own file"),
    ((1, 3), r"from_java\[sum_product", "takes a value back from no product in another way"),
    ((1, 3), r"java_has_moved|small_files\[headwater_first-append]", "leaves a few small files"),
    ((1, 3), r"test_taking_turns\[headwater_first-dynamic_vectors", "leaves deleted rows in files"),
    ((1, 3), r"renamed_column\[java_first", "does not rename a column in options"),
    ((2, 1), r"as_in_java\[(STRING-values6|TIMESTAMP.6.-values[89])", "casts times in another way"),
    ((1, 3), r"test_value\[headwater_first-row_a_int_b_string", "reads a ROW of NULLs as NULL"),
    ((2, 0), r"test_key\[(float|double)", "takes NaN for any key, and -0.0 for 0.0"),
]
# Java casts between the two kinds of timestamp, and names these folders, by its own zone.
ONLY_IN_UTC = r"java\[append_with_cast_timestamp|test_partition\[timestamp_._ltz-false"
