-- Each statement applies what its target lacks, exactly once, and moves its own checkpoint.

MERGE INTO replica r
USING (
  SELECT * FROM changes_since_checkpoint('accounts', 'replica', advance => true)
  WHERE _change <> '-U'
) c ON r.id = c.id
WHEN MATCHED AND c._change = '-D' THEN DELETE
WHEN MATCHED THEN UPDATE SET region = c.region, balance = c.balance
WHEN NOT MATCHED THEN INSERT VALUES (c.id, c.region, c.balance);

MERGE INTO totals t
USING (
  SELECT region, coalesce(sum(CASE WHEN _change LIKE '+%' THEN balance ELSE -balance END), 0) AS delta
  FROM changes_since_checkpoint('accounts', 'totals', advance => true)
  GROUP BY region
) c ON t.region = c.region
WHEN MATCHED THEN UPDATE SET balance = t.balance + c.delta
WHEN NOT MATCHED THEN INSERT VALUES (c.region, c.delta);
