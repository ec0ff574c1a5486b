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
) WITH ('bucket' = '2');

INSERT INTO orders (id, customer, total) VALUES (1, 'ash', 19.90), (2, 'elm', 250), (3, 'ash', 7.25);

-- On a table with a primary key, INSERT is an upsert: order 2 is replaced.
INSERT INTO orders VALUES (2, 'elm', 'paid', 240), (4, 'yew', 'new', 61.10);
UPDATE orders SET status = 'shipped' WHERE customer = 'ash' AND total > 10;
DELETE FROM orders WHERE id = 3;
SELECT * FROM orders ORDER BY id;

-- Each statement made a snapshot and a few small files. Compaction merges the files.
SELECT snapshot_id, commit_kind, total_record_count FROM orders$snapshots;
CALL compact('orders');
SELECT bucket, level, record_count FROM orders$files ORDER BY bucket;
