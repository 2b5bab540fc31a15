package interp

import "slices"

// cannotSkip reports whether a thread that exits without passing the barrier at
// pc has gone past it, rather than left early.
//
// Leaving early is correct, and common at the edge of a grid: the barrier stops
// waiting for such threads. But if there is work after the barrier that lies on
// every path out of the kernel, a thread that has exited has done that work
// without the barrier, as in "if (c) __syncthreads(); x[i] = s[j];".
func (fn *function) cannotSkip(pc int32) bool {
	if known, ok := fn.skipped.Load(pc); ok {
		return known.(bool)
	}
	after := fn.reachableFrom(pc)
	work := slices.DeleteFunc(fn.unavoidable(), func(i int32) bool { return after[i] == unreached || fn.code[i].jumps })
	// What also leads to the barrier, as the head of a loop does, is not after it. The last is the least likely to.
	result := len(work) > 0 && work[len(work)-1] != pc && fn.reachableFrom(work[len(work)-1])[pc] == unreached
	fn.skipped.Store(pc, result)
	return result
}

// successors returns where a thread can go from an instruction. Leaving the
// function is one more instruction, after the last.
func (fn *function) successors(pc int32) []int32 {
	if int(pc) == len(fn.code) {
		return nil
	}
	in := &fn.code[pc]
	next := slices.Clip(in.targets)
	if in.leaves {
		next = append(next, int32(len(fn.code)))
	}
	if !in.jumps || in.guarded {
		next = append(next, pc+1)
	}
	return next
}

const unreached = -1

// reachableFrom returns, for each instruction, the one before it on a shortest path from start, or unreached.
func (fn *function) reachableFrom(start int32) []int32 {
	previous := slices.Repeat([]int32{unreached}, len(fn.code)+1)
	for queue := []int32{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range fn.successors(queue[0]) {
			if previous[next] == unreached {
				previous[next], queue = queue[0], append(queue, next)
			}
		}
	}
	return previous
}

// unavoidable returns, in order, the instructions that lie on every path through
// the function. They are those of one such path that no detour leads around.
func (fn *function) unavoidable() (always []int32) {
	previous, end := fn.reachableFrom(0), int32(len(fn.code))
	if previous[end] == unreached {
		return nil
	}
	path := []int32{end}
	for pc := end; pc != 0; path = append(path, pc) {
		pc = previous[pc]
	}
	slices.Reverse(path)
	place := map[int32]int{}
	for i, pc := range path {
		place[pc] = i
	}
	visited, furthest := make([]bool, end+1), 0
	for i, pc := range path[:len(path)-1] {
		if furthest <= i {
			always = append(always, pc)
		}
		for stack := []int32{pc}; len(stack) > 0; {
			from := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			for _, next := range fn.successors(from) {
				if at, onPath := place[next]; onPath {
					furthest = max(furthest, at)
				} else if !visited[next] {
					visited[next], stack = true, append(stack, next)
				}
			}
		}
	}
	return always
}
