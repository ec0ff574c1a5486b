-- A tour of headwater: cargo run -- -f examples/tour.sql
-- It starts afresh each time, in the database `tour` of ./warehouse.
DROP DATABASE IF EXISTS tour CASCADE;
CREATE DATABASE tour;
USE tour;

CREATE TABLE orders (
  id       BIGINT PRIMARY KEY,
  customer STRING NOT NULL,
  status   STRING DEFAULT 'new',
  total    DECIMAL(10, 2)
);

INSERT INTO orders (id, customer, total) VALUES (1, 'ash', 19.90), (2, 'elm', 250), (3, 'ash', 7.25);
CALL create_tag('orders', 'monday');

-- On a table with a primary key, INSERT is an upsert: order 2 is replaced.
INSERT INTO orders VALUES (2, 'elm', 'paid', 240), (4, 'yew', 'new', 61.10);
UPDATE orders SET status = 'shipped' WHERE customer = 'ash' AND total > 10;
SELECT * FROM orders ORDER BY id;

-- An index finds rows by a column other than the key. Writes keep it up to date.
CREATE INDEX ON orders (customer);
SELECT id, total FROM orders WHERE customer = 'yew';
EXPLAIN SELECT id, total FROM orders WHERE customer = 'yew';

-- A transaction is one commit. ON CONFLICT chooses what becomes of a key that is there.
BEGIN;
DELETE FROM orders WHERE id = 3;
INSERT INTO orders (id, customer, total) VALUES (1, 'ash', 5)
  ON CONFLICT (id) DO UPDATE SET total = orders.total + excluded.total
  RETURNING id, status, total;
COMMIT;

-- Any earlier version can be queried, and so can the changes since: -U and +U are one update.
SELECT * FROM orders VERSION AS OF 'monday' ORDER BY id;
SELECT _change, id, status, total FROM changes_since('orders', 'monday') ORDER BY id, _change DESC;

-- A realtime table has a row on the disk and in queries before any snapshot, until it is flushed.
CREATE TABLE clicks (page STRING, visitor BIGINT) WITH ('realtime.enabled' = 'true');
INSERT INTO clicks VALUES ('/home', 7);
SELECT page, visitor, (SELECT count(*) FROM clicks$snapshots) AS snapshots FROM clicks;
CALL flush('clicks');

-- Each commit to orders made a snapshot and a few small files. Compaction merges the files.
DESCRIBE HISTORY orders;
CALL compact('orders');
SELECT bucket, level, record_count FROM orders$files ORDER BY bucket;
