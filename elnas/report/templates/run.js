// Starts the interactive parts of a run's report.

const REPORT = JSON.parse(byId("report-data").textContent);

if (REPORT.map) startMap(REPORT);
new SpectraChart(REPORT.spectra, REPORT.firstSpectra, REPORT.chosenBands);
if (REPORT.bandGroups.length) drawBandGroups(REPORT.spectra, REPORT.bandGroups);
