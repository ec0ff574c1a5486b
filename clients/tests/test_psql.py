"""psql's descriptions, scripts and `\\copy`, and pgbench."""

import subprocess

from serving import POSTGRES_BIN


def lines(output):
    return [" ".join(line.split()) for line in output.splitlines()]


def test_lists(server, shop):
    listed = lambda command: server.psql("-At", "-c", command).splitlines()  # noqa: E731
    assert listed(r"\dn") == ["archive|headwater", "default|headwater"]
    assert listed(r"\dt") == ["default|orders|table|headwater"]
    assert listed(r"\dt archive.*") == ["archive|Old Orders|table|headwater"]
    assert listed(r"\dv") == ["default|large|view|headwater"]
    assert [line.split("|")[1] for line in listed(r"\d")] == ["large", "orders"]
    assert [line.split("|")[1] for line in listed(r"\di")] == ["orders_customer_idx", "orders_pkey"]
    assert listed(r"\dt+")[0].endswith("|what was sold")
    assert listed(r"\l")[0].startswith("any|headwater|UTF8|")
    assert listed(r"\df") == []


def test_describes_a_table(server, shop):
    shown = lines(server.psql("-c", r"\d orders"))
    assert shown[0] == 'Table "default.orders"'
    assert shown[3:] == [
        "region | character varying(8) | | not null |",
        "id | bigint | | not null |",
        "total | numeric(10,2) | | | 0.00",
        "placed | timestamp(3) without time zone | | |",
        "tags | text[] | | |",
        "place | json | | |",
        "customer | integer | | not null |",
        "Indexes:",
        '"orders_pkey" PRIMARY KEY, btree (id, region)',
        '"orders_customer_idx" btree (customer)',
        "Check constraints:",
        '"orders_total_check" CHECK (total >= 0)',
        "",
    ]
    assert "who pays" in server.psql("-c", r"\d+ orders")
    assert "id | integer | | |" in lines(server.psql("-c", r'\d archive."Old Orders"'))


def test_describes_a_view(server, shop):
    shown = lines(server.psql("-c", r"\d+ large"))
    assert shown[0] == 'View "default.large"'
    assert shown[4].startswith("total | numeric(10,2) |")
    assert "SELECT id, total FROM orders WHERE total > 100" in shown


def test_tags(server):
    statements = {
        "CREATE SCHEMA s": "CREATE SCHEMA",
        "CREATE TABLE t (id INT PRIMARY KEY, n INT)": "CREATE TABLE",
        "BEGIN": "BEGIN",
        "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)": "INSERT 0 3",
        "END": "COMMIT",
        "INSERT INTO t VALUES (1, 1), (4, 4) ON CONFLICT DO NOTHING": "INSERT 0 1",
        "WITH one AS (SELECT 1 AS id) UPDATE t SET n = 0 FROM one WHERE t.id = one.id": "UPDATE 1",
        "MERGE INTO t USING (SELECT 2 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE": "MERGE 1",
        "PREPARE gone AS DELETE FROM t WHERE id = $1": "PREPARE",
        "EXECUTE gone (3)": "DELETE 1",
        "DEALLOCATE gone": "DEALLOCATE",
        "DELETE FROM t WHERE id = 4 RETURNING n": "4\nDELETE 1",
        "SET application_name = 'x'": "SET",
        "ALTER TABLE t ADD COLUMN m INT": "ALTER TABLE",
        "CREATE OR REPLACE VIEW v AS SELECT 1 AS n": "CREATE VIEW",
        "TRUNCATE t": "TRUNCATE TABLE",
        "DROP TABLE t": "DROP TABLE",
        "DISCARD ALL": "DISCARD ALL",
    }
    output = server.psql("-At", input=";\n".join(statements))
    assert output.splitlines() == "\n".join(statements.values()).splitlines()


def test_copies_a_file_in_and_out(server, tmp_path):
    (tmp_path / "in.csv").write_bytes(b'\xef\xbb\xbfid;name\r\n1;"a;b"\r\n\r\n2;\r\n3;""\r\n')
    script = """
        CREATE TABLE t (id INT PRIMARY KEY, name STRING, n INT DEFAULT 7);
        \\copy t (id, name) FROM 'in.csv' WITH CSV HEADER DELIMITER ';'
        \\copy (SELECT * FROM t ORDER BY id) TO 'out.csv' (FORMAT csv, HEADER)
    """
    assert lines(server.psql(input=script, cwd=tmp_path))[1:] == ["COPY 3", "COPY 3"]
    assert (tmp_path / "out.csv").read_text() == 'id,name,n\n1,a;b,7\n2,,7\n3,"",7\n'


def test_pgbench_in_each_mode(server, db, tmp_path):
    db.execute("CREATE TABLE t (id INT, n INT) WITH ('realtime.enabled' = 'true')")
    script = tmp_path / "script"
    script.write_text("INSERT INTO t VALUES (:client_id, 1);\nSELECT count(*) FROM t;\n")
    for mode in ["simple", "extended", "prepared"]:
        flags = ["-n", "-M", mode, "-c", "4", "-t", "5", "-f", script, server.url]
        subprocess.run([POSTGRES_BIN / "pgbench", *flags], check=True, capture_output=True)
    assert db.execute("SELECT count(*), count(DISTINCT id) FROM t").fetchone() == (60, 4)
