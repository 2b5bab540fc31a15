package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// graph lists its nodes so that each comes after those that it depends on.
type graph struct {
	owned
	handle cu.Graph
	nodes  []*node
}

// node is work or a child graph. It never changes once it is in a graph, so copies
// of a graph share their nodes.
type node struct {
	index int   // in its graph
	after []int // the nodes that it depends on

	work     *work
	event    cu.Event // which the work records, if not zero
	child    []*node  // if work is nil
	disabled bool
}

// graphExec is an instantiated graph. Changing it replaces nodes in its own list.
type graphExec struct {
	owned
	source *graph
	nodes  []*node
}

func (*graph) count(n *Objects)     { n.Graphs++ }
func (*graphExec) count(n *Objects) { n.Graphs++ }

func (g *graph) add(n *node, after []*node) {
	n.index = len(g.nodes)
	for _, earlier := range after {
		n.after = append(n.after, earlier.index)
	}
	g.nodes = append(g.nodes, n)
}

// A node's handle is its index plus an offset that differs between graphs.
func (g *graph) handleOf(index int) cu.GraphNode {
	return cu.GraphNode(g.handle)<<16 + cu.GraphNode(index)
}

func (s *Sim) node(g *graph, h cu.GraphNode) (*node, error) {
	index := uint64(h - g.handleOf(0))
	if index >= uint64(len(g.nodes)) || s.objects[uintptr(g.handle)] == nil {
		return nil, s.violate(cu.ErrorInvalidValue, "the node is of another graph, or its graph was destroyed")
	}
	return g.nodes[index], nil
}

// GraphAddChildGraphNode implements [calls.Graphs].
func (s *Sim) GraphAddChildGraphNode(c cu.Context, h cu.Graph, after []cu.GraphNode, child cu.Graph) (cu.GraphNode, error) {
	g, err := enterWith[*graph](s, "cuGraphAddChildGraphNode", c, "graph", uintptr(h))
	defer s.leave()
	if err != nil {
		return 0, err
	}
	inner, err := find[*graph](s, g.ctx, "graph", uintptr(child))
	if err != nil {
		return 0, err
	}
	earlier := make([]*node, len(after))
	for i := range after {
		if earlier[i], err = s.node(g, after[i]); err != nil {
			return 0, err
		}
	}
	n := &node{child: slices.Clone(inner.nodes)}
	g.add(n, earlier)
	return g.handleOf(n.index), nil
}

// GraphDebugDotPrint implements [calls.Graphs].
func (s *Sim) GraphDebugDotPrint(c cu.Context, h cu.Graph) (string, error) {
	g, err := enterWith[*graph](s, "cuGraphDebugDotPrint", c, "graph", uintptr(h))
	defer s.leave()
	if err != nil {
		return "", err
	}
	var dot strings.Builder
	dot.WriteString("digraph dot {\nlabel=\"simulated\";\n")
	writeDot(&dot, "node", g.nodes)
	return dot.String() + "}\n", nil
}

func writeDot(dot *strings.Builder, prefix string, nodes []*node) {
	for _, n := range nodes {
		name := fmt.Sprintf("%s_%d", prefix, n.index)
		if n.work != nil {
			fmt.Fprintf(dot, "%s [label=%q];\n", name, n.work.what)
		} else {
			fmt.Fprintf(dot, "subgraph cluster_%s {\n%[1]s [label=\"child graph\"];\n", name)
			writeDot(dot, name, n.child)
			dot.WriteString("}\n")
		}
		for _, earlier := range n.after {
			fmt.Fprintf(dot, "%s_%d -> %s;\n", prefix, earlier, name)
		}
	}
}

// GraphDestroy implements [calls.Graphs].
func (s *Sim) GraphDestroy(c cu.Context, h cu.Graph) error {
	return destroy[*graph](s, "cuGraphDestroy", c, "graph", uintptr(h))
}

// GraphInstantiate implements [calls.Graphs].
func (s *Sim) GraphInstantiate(c cu.Context, h cu.Graph) (cu.GraphExec, error) {
	g, err := enterWith[*graph](s, "cuGraphInstantiate", c, "graph", uintptr(h))
	defer s.leave()
	if err != nil {
		return 0, err
	}
	return cu.GraphExec(s.add(&graphExec{g.owned, g, slices.Clone(g.nodes)})), nil
}

// GraphExecDestroy implements [calls.Graphs]. Launches in flight still finish.
func (s *Sim) GraphExecDestroy(c cu.Context, h cu.GraphExec) error {
	return destroy[*graphExec](s, "cuGraphExecDestroy", c, "graph", uintptr(h))
}

// changeNode replaces a node of an instantiated graph by a copy that change has edited.
func (s *Sim) changeNode(call string, c cu.Context, h cu.GraphExec, hn cu.GraphNode, change func(*context, *node) error) error {
	g, err := enterWith[*graphExec](s, call, c, "graph", uintptr(h))
	defer s.leave()
	if err != nil {
		return err
	}
	original, err := s.node(g.source, hn)
	if err != nil {
		return err
	}
	changed := *g.nodes[original.index]
	if err := change(g.ctx, &changed); err != nil {
		return err
	}
	g.nodes[original.index] = &changed
	return nil
}

// GraphExecKernelNodeSetParams implements [calls.Graphs]. Unlike the real one, it allocates.
func (s *Sim) GraphExecKernelNodeSetParams(c cu.Context, h cu.GraphExec, hn cu.GraphNode, l *calls.Launch) error {
	return s.changeNode("cuGraphExecKernelNodeSetParams", c, h, hn, func(x *context, n *node) (err error) {
		if n.work == nil || n.work.module == nil {
			return cu.ErrorInvalidValue
		}
		n.work, err = s.launchWork(x, l)
		return err
	})
}

// GraphExecChildGraphNodeSetParams implements [calls.Graphs].
func (s *Sim) GraphExecChildGraphNodeSetParams(c cu.Context, h cu.GraphExec, hn cu.GraphNode, child cu.Graph) error {
	return s.changeNode("cuGraphExecChildGraphNodeSetParams", c, h, hn, func(x *context, n *node) error {
		inner, err := find[*graph](s, x, "graph", uintptr(child))
		if err != nil {
			return err
		}
		if n.work != nil || !sameTopology(n.child, inner.nodes) {
			return cu.ErrorGraphExecUpdateFailure
		}
		n.child = slices.Clone(inner.nodes)
		return nil
	})
}

// sameTopology reports whether two graphs have the same kinds of node and the same edges.
func sameTopology(a, b []*node) bool {
	return slices.EqualFunc(a, b, func(m, n *node) bool {
		return m.kind() == n.kind() && slices.Equal(m.after, n.after) && sameTopology(m.child, n.child)
	})
}

func (n *node) kind() string {
	switch {
	case n.work == nil:
		return "child graph"
	case n.work.module != nil:
		return "kernel"
	case strings.HasPrefix(n.work.what, "cuMemcpy"):
		return "copy"
	}
	return n.work.what
}

// GraphNodeSetEnabled implements [calls.Graphs].
func (s *Sim) GraphNodeSetEnabled(c cu.Context, h cu.GraphExec, hn cu.GraphNode, enabled bool) error {
	return s.changeNode("cuGraphNodeSetEnabled", c, h, hn, func(_ *context, n *node) error {
		if n.work == nil {
			return cu.ErrorInvalidValue
		}
		n.disabled = !enabled
		return nil
	})
}

// GraphLaunch implements [calls.Graphs].
func (s *Sim) GraphLaunch(c cu.Context, h cu.GraphExec, hs cu.Stream) error {
	st, err := s.enterStream("cuGraphLaunch", c, hs)
	defer s.leave()
	if err != nil {
		return err
	}
	g, err := find[*graphExec](s, st.ctx, "graph", uintptr(h))
	if err != nil {
		return err
	}
	if st.capture != nil {
		return st.capture.invalidate(cu.ErrorStreamCaptureUnsupported)
	}
	order := st.replayOrder(nil, g.nodes)
	for _, n := range order {
		if err := s.checkReplay(n); err != nil {
			return err
		}
	}
	for _, n := range order {
		o := s.enqueue(st, n.work, nil)
		if e, ok := s.objects[uintptr(n.event)].(*event); ok {
			e.record, e.captured = o, nil
		}
	}
	return nil
}

// replayOrder appends the nodes that do work, in a seeded order that their
// dependencies allow. A missing dependency thus shows as a wrong result.
func (st *stream) replayOrder(order, nodes []*node) []*node {
	var ready []*node
	waitingFor, dependents := make([]int, len(nodes)), make([][]*node, len(nodes))
	for i, n := range nodes {
		if waitingFor[i] = len(n.after); len(n.after) == 0 {
			ready = append(ready, n)
		}
		for _, earlier := range n.after {
			dependents[earlier] = append(dependents[earlier], n)
		}
	}
	for len(ready) > 0 {
		i := st.rand.IntN(len(ready))
		n := ready[i]
		ready = slices.Delete(ready, i, i+1)
		if n.work == nil {
			order = st.replayOrder(order, n.child)
		} else if !n.disabled {
			order = append(order, n)
		}
		for _, next := range dependents[n.index] {
			if waitingFor[next.index]--; waitingFor[next.index] == 0 {
				ready = append(ready, next)
			}
		}
	}
	return order
}

func (s *Sim) checkReplay(n *node) error {
	w := n.work
	if w.module != nil && w.module.unloaded {
		return s.violate(cu.ErrorInvalidHandle, "the graph holds %s, whose module was unloaded", w.what)
	}
	if n.event != 0 && s.objects[uintptr(n.event)] == nil {
		return s.violate(cu.ErrorInvalidHandle, "the graph records an event that was destroyed")
	}
	for _, r := range w.regions {
		if r.freed || r.freeQueued {
			return s.violate(cu.ErrorInvalidValue, "the graph holds %s on %v, which was freed", w.what, r)
		}
	}
	return nil
}
