"""What every kind of run needs: its folder, its provenance and its tracker."""
