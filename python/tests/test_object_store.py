"""`storage_options`, on the server that `.ci/with-s3` starts."""

import os
import uuid

import headwater
import pytest

ENDPOINT = os.environ.get("HEADWATER_TEST_S3")
KEYS = {"aws_access_key_id": "headwater", "AWS_SECRET_ACCESS_KEY": "headwater-secret"}


@pytest.mark.skipif(not ENDPOINT, reason="it needs .ci/with-s3")
def test_options_give_the_endpoint_and_the_keys():
    url, options = f"s3://headwater/{uuid.uuid4()}", {"endpoint": ENDPOINT, **KEYS}
    with headwater.connect(url, storage_options=options) as db:
        db.write("t", {"id": [1, 1]}, primary_key="id")
        assert db.sql("SELECT * FROM t").fetchall() == [(1,)]
    wrong = headwater.connect(url, storage_options=options | {"AWS_SECRET_ACCESS_KEY": "a-guess"})
    with wrong, pytest.raises(headwater.StorageError) as raised:
        wrong.sql("SELECT * FROM t")
    assert "a-guess" not in str(raised.value)


def test_a_misspelt_option_is_refused(warehouse):
    with pytest.raises(headwater.ProgrammingError, match="option 'aws_acces_key_id'"):
        headwater.connect(warehouse, storage_options={"aws_acces_key_id": "headwater"})
