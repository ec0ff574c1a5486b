"""PostgreSQL's JDBC driver. `Jdbc.java` prints what it finds."""

import os
import subprocess
from pathlib import Path

from serving import PASSWORD


def test_jdbc(server, shop):
    url = f"jdbc:postgresql://127.0.0.1:{server.port}/any"
    flags = ["-Duser.timezone=GMT+02:00", "-cp", os.environ["JDBC_DRIVER"]]
    program = Path(__file__).with_name("Jdbc.java")
    done = subprocess.run(["java", *flags, program, url, PASSWORD], capture_output=True, text=True)
    assert done.stderr == ""
    assert done.stdout.splitlines() == [
        "schemas: archive; default; pg_catalog",
        "tables: archive Old Orders TABLE null; default orders TABLE what was sold; "
        "default large VIEW null",
        "columns: region varchar 8 NO; id int8 19 NO; total numeric 10 YES; "
        "placed timestamp 26 YES; tags _text 2147483647 YES; "
        "place json 2147483647 YES; customer int4 10 NO",
        "key: id 1; region 2",
        "indexes: orders_pkey id; orders_pkey region; orders_customer_idx customer",
        "foreign keys: ",
        "batch: 20 rows",
        *[
            f"row: {n} {n}.25 2026-01-05 09:30:00.123 [a, b c] 2026-01-05T07:30:00.123Z"
            for n in range(8)
        ],
        "fetched in pieces: 20",
        "missing table: 42P01",
        "timeout: 57014",
        "read only: 25006",
    ]
