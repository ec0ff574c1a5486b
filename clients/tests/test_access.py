"""Nobody gets in by default, and nobody gets further than they were let."""

import datetime
import ipaddress
import subprocess

import psycopg
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from psycopg import errors
from serving import HEADWATER, PASSWORD, STARTUP, Wire, query, shell, verifier

ARGUMENTS = {
    "create_branch": ", 'b'",
    "create_tag": ", 'other'",
    "delete_branch": ", 'b'",
    "delete_tag": ", 'kept'",
    "drop_checkpoint": ", 'reader'",
    "fast_forward": ", 'b'",
    "rebuild_index": ", 'n'",
    "rescale": ", 2",
    "restore": ", 1",
    "rollback": ", 1",
    "save_checkpoint": ", 'reader'",
}


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def guarded(start, tmp_path):
    shell(
        tmp_path / "warehouse",
        "CREATE DATABASE hidden; CREATE DATABASE shown; CREATE DATABASE own",
        "CREATE TABLE hidden.t AS SELECT 'classified' AS s; CREATE VIEW hidden.v AS SELECT 1 AS n",
        "CREATE TABLE shown.t (id INT PRIMARY KEY, n INT); INSERT INTO shown.t VALUES (1, 1)",
        "CALL create_tag('shown.t', 'kept'); CALL save_checkpoint('shown.t', 'reader')",
        "INSERT INTO shown.t VALUES (2, 2)",
        "CREATE VIEW shown.window AS SELECT * FROM hidden.t",
        f"COPY hidden.t TO '{tmp_path}/file.csv'",
        f"CREATE VIEW shown.file AS SELECT * FROM read_csv('{tmp_path}/file.csv')",
    )
    users = tmp_path / "users.toml"
    users.write_text(
        f'[ash]\nverifier = "{verifier("ash é")}"\nread = ["shown"]\nwrite = ["own"]\n'
        f'[elm]\nverifier = "{verifier("elm")}"\nread = ["*"]\n'
    )
    return start("--users", users)


@pytest.fixture
def ash(guarded):
    with guarded.connect(user="ash", password="ash é") as db:
        yield db


def test_a_wrong_password_and_an_unknown_user_look_alike(guarded):
    for user, password in [("ash", "elm"), ("headwater", PASSWORD), ("no\nbody", "guess")]:
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            guarded.connect(user=user, password=password)
    assert guarded.metric("refused_logins_total") == 3
    assert len(guarded.log().splitlines()) == 3
    assert "guess" not in guarded.log()


def test_nothing_runs_before_the_login(server):
    wire = Wire(server, logs_in=False)
    assert wire.talk(STARTUP, query("CREATE TABLE t (n INT)")) == "R 08P01"
    assert not server.warehouse.exists()


def test_a_password_is_made_up_if_none_is_given(start):
    server = start(password="")
    password = server.process.stdout.readline().split()[-1]
    server.connect(password=password).close()
    with pytest.raises(psycopg.OperationalError):
        server.connect()
    assert len(password) > 20
    assert password not in server.log()


def test_a_user_reads_only_their_databases(guarded, ash):
    assert ash.execute(
        "SELECT current_user, current_schema(), count(*) FROM shown.t"
    ).fetchone() == ("ash", "own", 2)
    assert len(ash.execute("SELECT * FROM changes_between('shown.t', 1, 2)").fetchall()) == 1
    ash.execute("CALL verify('shown.t')")
    for sql in [
        "SELECT * FROM hidden.t",
        "SELECT * FROM hidden.nothing",
        "SELECT * FROM hidden.v",
        "SELECT * FROM shown.window",
        "SELECT * FROM hidden.t$files",
        "SELECT * FROM hidden.t VERSION AS OF 1",
        "SELECT * FROM table_at('hidden.t', 1)",
        "SELECT * FROM changes_between('hidden.t', 0, 1)",
        "SELECT * FROM verify('hidden.t')",
        "CALL maintain('hidden.*')",
        "COPY hidden.t TO STDOUT",
        "CREATE TABLE copied AS SELECT * FROM hidden.t",
        "CREATE TABLE copied LIKE hidden.t",
        "CREATE VIEW mine AS SELECT * FROM hidden.t",
        "CREATE TEMPORARY TABLE hidden.mine (n INT)",
        "SHOW CREATE TABLE hidden.t",
        "DESCRIBE hidden.t",
        "EXPLAIN SELECT * FROM hidden.t",
        "USE hidden",
    ]:
        with pytest.raises(errors.InsufficientPrivilege):
            ash.execute(sql)
    for sql in [
        "SHOW DATABASES",
        "SHOW TABLES",
        "SELECT * FROM pg_namespace",
        "SELECT * FROM pg_tables",
        "SELECT * FROM information_schema.columns",
    ]:
        assert "hidden" not in str(ash.execute(sql).fetchall())
    with guarded.connect(user="elm", password="elm") as elm:
        assert elm.execute("SELECT * FROM shown.window").fetchall() == [("classified",)]


def test_a_reader_changes_nothing(guarded, ash):
    ash.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE TEMPORARY TABLE shown.mine (n INT)"
    )
    before = files(guarded.warehouse / "shown.db")
    procedures = [
        name for name, *_ in ash.execute("SELECT * FROM procedures()") if name != "verify"
    ]
    calls = [f"{name}('shown.t'{ARGUMENTS.get(name, '')})" for name in procedures]
    assert len(calls) > 15
    for sql in [
        *(f"CALL {call}" for call in calls),
        *(f"SELECT * FROM {call}" for call in calls),
        "INSERT INTO shown.t VALUES (3, 3)",
        "EXPLAIN ANALYZE DELETE FROM shown.t",
        "BEGIN; UPDATE shown.t SET n = 0",
        "BEGIN; CREATE TABLE shown.u (n INT)",
        "TRUNCATE shown.t",
        "INSERT INTO t SELECT id, n"
        " FROM changes_since_checkpoint('shown.t', 'reader', advance => true)",
        "CREATE TABLE shown.u (n INT)",
        "CREATE OR REPLACE TABLE shown.t AS SELECT 1 AS n",
        "CREATE VIEW shown.u AS SELECT 1 AS n",
        "CREATE INDEX ON shown.t (n)",
        "ALTER TABLE shown.t ADD COLUMN m INT",
        "ALTER TABLE shown.t RENAME TO own.u",
        "ALTER TABLE own.t RENAME TO shown.u",
        "COMMENT ON VIEW shown.window IS 'mine'",
        "DROP VIEW shown.window",
        "DROP TABLE shown.t",
        "DROP DATABASE shown CASCADE",
        "CREATE DATABASE another",
    ]:
        with pytest.raises(errors.InsufficientPrivilege):
            ash.execute(sql)
        ash.execute("ROLLBACK")
    assert files(guarded.warehouse / "shown.db") == before


def test_no_statement_reaches_a_file_or_a_shared_setting(guarded, ash, tmp_path):
    ash.execute("CREATE TABLE t (s STRING); INSERT INTO t VALUES ('a')")
    file, out = tmp_path / "file.csv", tmp_path / "out"
    option = "data-file.external-paths"
    outside = f"'{option}' = 'file://{out}', '{option}.strategy' = 'round-robin'"
    for sql in [
        f"SELECT * FROM '{file}'",
        f"SELECT * FROM read_csv('{file}')",
        "SELECT * FROM shown.file",
        'SELECT * FROM "../hidden.db/t"',
        'SELECT * FROM "own.db/../hidden".t',
    ]:
        with pytest.raises(psycopg.ProgrammingError):
            ash.execute(sql)
    for sql in [
        f"COPY t FROM '{file}'",
        f"COPY t TO '{out}.csv'",
        f"EXPLAIN ANALYZE COPY t TO '{out}.csv'",
        f"CREATE EXTERNAL TABLE e STORED AS CSV LOCATION '{file}'",
        f"CREATE EXTERNAL TABLE e STORED AS PAIMON LOCATION '{guarded.warehouse}/hidden.db/t'",
        f"CREATE TABLE e (n INT) WITH ({outside})",
        f"CREATE TEMPORARY TABLE e (n INT) WITH ({outside})",
        f"ALTER TABLE t SET ({outside})",
        f"ALTER TABLE t SET ('global-index.external-path' = 'file://{out}')",
        f"CALL compact('t', options => 'data-file.external-paths=file://{out}')",
        f"SET datafusion.runtime.temp_directory = '{out}'",
        "SET datafusion.runtime.memory_limit = '1K'",
        "RESET datafusion.runtime.memory_limit",
        "SET datafusion.sql_parser.recursion_limit = 1000000",
        "SELECT set_config('datafusion.execution.batch_size', '1000000000000', false)",
        "SELECT * FROM information_schema.df_settings",
        "CREATE TABLE e AS SELECT * FROM information_schema.df_settings",
    ]:
        with pytest.raises(errors.InsufficientPrivilege):
            ash.execute(sql)
    assert not list(tmp_path.glob("out*"))


def refusal(*flags):
    done = subprocess.run([HEADWATER, "serve", *flags], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    return done.stderr


def test_it_does_not_start_unsafely(tmp_path):
    assert "needs TLS" in refusal("--listen", "0.0.0.0:0")
    users = tmp_path / "users.toml"
    for text, words in [
        ("", "names no user"),
        ('[ash]\nverifier = "hunter2"', "user 'ash': it is no verifier"),
        ('[ash]\npassword = "hunter2"', "line 2 is not as expected"),
    ]:
        users.write_text(text)
        said = refusal("--users", users)
        assert words in said
        assert "hunter2" not in said


def test_tls(start, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (tmp_path / "cert").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    assert "has no private key" in refusal(
        "--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "cert"
    )

    server = start("--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key")
    strict = {
        "sslmode": "verify-full",
        "sslrootcert": tmp_path / "cert",
        "channel_binding": "require",
    }
    for more in [{}, {"sslnegotiation": "direct", "max_protocol_version": "latest"}]:
        with server.connect(**strict, **more) as db:
            assert db.pgconn.ssl_in_use
            assert len(db.execute("SELECT * FROM range(100000)").fetchall()) == 100_000
