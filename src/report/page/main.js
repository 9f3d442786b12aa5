showHeader(showFindings(), before && showChanges());
showFacts();
showShares();
setUpGrids();
showTensors();
showSettings();
