# Follows a data block, $figures, with a column of speed-ups for each set-up.
set terminal svg size 900,420 dynamic background 'white' font 'sans-serif,13' noenhanced
set title 'Braid over stock NCCL sockets, on loopback with two cores'
set ylabel 'Times as fast as stock'
set style data histograms
set style histogram clustered gap 1
set style fill solid noborder
set xtics rotate by -25 nomirror scale 0
set ytics 1 nomirror
set yrange [0:*]
set border 3
set rmargin 10
set grid ytics
set key autotitle columnheader top left reverse Left
set arrow from graph 0, first 1 to graph 1, first 1 nohead front
plot $figures using 2:xtic(1) linecolor '#0b5394', '' using 3 linecolor '#e69138'
