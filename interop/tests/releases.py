"""The tests that an older Java Paimon cannot take part in."""

# The first release without the limit, the tests, and the limit.
JAVA_LIMITS = [
    ((2, 0), r"test_btree", "has no pk-btree index"),
    ((1, 2), r"vectors_64", "has no 64-bit vectors"),
]
