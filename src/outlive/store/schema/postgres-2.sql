-- Format 2: the changes of sqlite-2.sql.

DROP INDEX states_by_stage;
ALTER TABLE states ALTER COLUMN runner TYPE text COLLATE "C"
    USING json_build_array(runner, nullif(capability, ''), nullif(plan, ''))::text;
ALTER TABLE states RENAME COLUMN runner TO lane;
ALTER TABLE states DROP COLUMN capability;
CREATE INDEX states_by_lane ON states (stage, lane, due, priority DESC, seq);

ALTER TABLE tasks ADD COLUMN parent text COLLATE "C";
UPDATE tasks SET parent = doc::json ->> 'parent' WHERE doc LIKE '%"parent":%';
CREATE INDEX tasks_by_parent ON tasks (parent) WHERE parent IS NOT NULL;
