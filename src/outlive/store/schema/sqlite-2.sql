-- Format 2. The queue is kept by lane, so that a taker passes over a whole lane at once, and by
-- `due`, so that it passes over all the tasks that sleep.

CREATE TABLE new_states (
    seq INTEGER PRIMARY KEY,
    priority INTEGER NOT NULL,
    lane TEXT NOT NULL,  -- Lane
    plan TEXT NOT NULL,
    stage TEXT NOT NULL,
    due REAL NOT NULL,  -- when the lease expires or the wait ends
    holder TEXT NOT NULL,
    doc TEXT NOT NULL  -- State
);
INSERT INTO new_states
SELECT seq, priority, json_array(runner, nullif(capability, ''), nullif(plan, '')),
    plan, stage, due, holder, doc
FROM states;
DROP TABLE states;
ALTER TABLE new_states RENAME TO states;
CREATE INDEX states_by_lane ON states (stage, lane, due, priority DESC, seq);

ALTER TABLE tasks ADD COLUMN parent TEXT;
UPDATE tasks SET parent = json_extract(doc, '$.parent') WHERE doc LIKE '%"parent":%';
CREATE INDEX tasks_by_parent ON tasks (parent) WHERE parent IS NOT NULL;
