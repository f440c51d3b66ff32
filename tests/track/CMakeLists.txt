kiln_test(track kiln_track)
