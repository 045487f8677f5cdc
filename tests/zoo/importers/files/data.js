window.BENCHMARK_DATA = {
 "lastUpdate": 1767600002000,
 "repoUrl": "https://example.com/team/fast",
 "entries": {"Sorting": [
  {"commit": {"author": {"email": "dev@example.com", "name": "dev"}, "id": "1111111111111111111111111111111111111111", "message": "Step 1 for <dev@example.com>\n\nSigned-off-by: dev@example.com", "timestamp": "2026-01-01T10:00:00+01:00", "url": "https://example.com/fast/commit/1"}, "date": 1767600001000, "tool": "cargo", "benches": [{"name": "sort/1024", "value": 250, "range": "± 9", "unit": "ns/iter"}]},
  {"commit": {"author": {"email": "dev@example.com", "name": "dev"}, "id": "2222222222222222222222222222222222222222", "message": "Step 2 for <dev@example.com>\n\nSigned-off-by: dev@example.com", "timestamp": "2026-01-02T10:00:00+01:00", "url": "https://example.com/fast/commit/2"}, "date": 1767600002000, "tool": "cargo", "benches": [{"name": "sort/1024", "value": 125, "range": "± 9", "unit": "ns/iter"}]}
 ]}
}
