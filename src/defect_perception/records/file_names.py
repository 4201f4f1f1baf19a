"""The files that derive from a record."""

GEOJSON_FILE, KML_FILE, CSV_FILE = "alerts.geojson", "alerts.kml", "alerts.csv"
REPORT_FILE = "report.html"
COVERAGE_FILE, CHANGES_FILE = "coverage.csv", "changes.csv"
STRINGS_FILE = "strings.csv"
EXPORTS = (STRINGS_FILE, GEOJSON_FILE, KML_FILE, CSV_FILE, REPORT_FILE, COVERAGE_FILE, CHANGES_FILE)
