-- A history.db of version 1, as text. Every later release reads it.
CREATE TABLE paths (id INTEGER PRIMARY KEY, path TEXT UNIQUE, used INT, name TEXT);
CREATE TABLE jobs (id INTEGER PRIMARY KEY, name TEXT, kind TEXT, unit TEXT, uid INT, used INT, UNIQUE (name, kind, unit, uid));
CREATE TABLE runs (time INTEGER PRIMARY KEY, job INT, grp INT, result TEXT, peak_bytes INT, stated_bytes INT, limit_bytes INT,waited_usec INT, paused_usec INT, ran_usec INT, count INT, under INT, under_bytes INT,cgroup INT, reserved_bytes INT, oom_kills INT, ongoing INT, pauses TEXT);
CREATE TABLE running (key TEXT PRIMARY KEY, time INT, job INT, grp INT, result TEXT, peak_bytes INT, stated_bytes INT, limit_bytes INT,waited_usec INT, paused_usec INT, ran_usec INT, count INT, under INT, under_bytes INT,cgroup INT, reserved_bytes INT, oom_kills INT, ongoing INT, pauses TEXT);
CREATE TABLE levels (time INTEGER PRIMARY KEY, cgroup INT, limit_bytes INT, peak_bytes INT, full_usec INT, usage_bytes INT);
CREATE TABLE kills (time INTEGER PRIMARY KEY, uid INT, cgroup TEXT, name TEXT, job TEXT, process TEXT, pid INT, limit_cgroup TEXT, limit_bytes INT, holders TEXT);
CREATE TABLE events (time INTEGER PRIMARY KEY, kind TEXT, text TEXT, cgroup TEXT, cgroup_id INT, observed INT, limit_state TEXT);
INSERT INTO paths VALUES (1, '/batch.slice', 1772330400000000, NULL);
INSERT INTO paths VALUES (2, '/batch.slice/import.service', 1772330400000000, NULL);
INSERT INTO paths VALUES (3, '/batch.slice/left-running.service', 1772330400000000, NULL);
INSERT INTO jobs VALUES (1, 'import', 'unit', '', -1, 1772330400000000);
INSERT INTO jobs VALUES (2, 'left-running', 'unit', '', -1, 1772330400000000);
INSERT INTO runs VALUES (1772330400000000, 1, 2, 'oom-killed', 62914560, 0, 62914560, 2000000, 1000000,
  9000000, 1, 1, 536870912, 2, 62914560, 1, 0, '[[1772330395000000,1772330396000000]]');
INSERT INTO running VALUES ('0123456789abcdef0123456789abcdef:4711', 1772330400000000, 2, 3, 'unknown',
  1048576, 0, 0, 0, 0, 60000000, 1, 1, 536870912, 3, 0, 0, 0, NULL);
INSERT INTO levels VALUES (1772330399000000, 1, 536870912, 73400320, 0, 10485760);
INSERT INTO kills VALUES (1772330399900000, NULL, '/batch.slice/import.service', 'import.service', NULL,
  'python3', 812, '/batch.slice/import.service', 62914560, '[]');
INSERT INTO events VALUES (1772330399900000, 'oom-kill', 'The kernel killed process 812 (python3).',
  '/batch.slice/import.service', 4710, 0, NULL);
PRAGMA user_version = 1;
