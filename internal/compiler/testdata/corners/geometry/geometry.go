// Package geometry is another package for the corners to call.
package geometry

// Point is a point in the plane.
type Point[T ~int | ~int32] struct{ X, Y T }

// Add returns p+q.
func (p Point[T]) Add(q Point[T]) Point[T] { return Point[T]{p.X + q.X, p.Y + q.Y} }

// Scale multiplies p by k.
func (p *Point[T]) Scale(k T) { p.X, p.Y = p.X*k, p.Y*k }

var steps = [4]Point[int]{{1, 0}, {0, 1}, {-1, 0}, {0, -1}}

// Step returns the step in one of four directions.
func Step(direction int) Point[int] { return steps[direction] }
