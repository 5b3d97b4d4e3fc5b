// Between a map's view and longitude and latitude, through the grid of places that the server sends with it.

export function toLonLat({ grid, size }, point) {
  const cells = grid.length - 1;
  const [across, down] = point.map((value, axis) => (value / size[axis]) * cells);
  const [column, row] = [across, down].map((value) => Math.min(Math.max(Math.floor(value), 0), cells - 1));
  const between = (first, second, share) => first.map((value, axis) => value + (second[axis] - value) * share);
  const [upper, lower] = [grid[row], grid[row + 1]].map((line) => between(line[column], line[column + 1], across - column));
  return between(upper, lower, down - row);
}

export const wrapLongitude = (lon) => lon - 360 * Math.round(lon / 360);

// By Newton's method.
export function fromLonLat(map, [lon, lat]) {
  let [x, y] = map.size.map((side) => side / 2);
  for (let round = 0; round < 3; round++) {
    const here = toLonLat(map, [x, y]);
    const [[a, c], [b, d]] = [[x + 1, y], [x, y + 1]].map((next) => toLonLat(map, next).map((value, axis) => value - here[axis]));
    const [east, north, determinant] = [wrapLongitude(lon - here[0]), lat - here[1], a * d - b * c];
    [x, y] = [x + (d * east - b * north) / determinant, y + (a * north - c * east) / determinant];
  }
  return [x, y];
}
