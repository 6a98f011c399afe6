package bolt

// generations is a cache that forgets what has not been used for a while. It holds
// between once and twice its limit, in whatever unit put is given.
type generations[K comparable, V any] struct {
	limit, size   int
	recent, older map[K]sized[V]
}

type sized[V any] struct {
	value V
	size  int
}

func (g *generations[K, V]) get(key K) (V, bool) {
	v, ok := g.recent[key]
	if !ok {
		if v, ok = g.older[key]; ok {
			g.put(key, v.value, v.size)
		}
	}
	return v.value, ok
}

func (g *generations[K, V]) put(key K, value V, size int) {
	if g.size >= g.limit {
		clear(g.older)
		g.recent, g.older, g.size = g.older, g.recent, 0
	}
	if g.recent == nil {
		g.recent = map[K]sized[V]{}
	}
	g.recent[key] = sized[V]{value, size}
	g.size += size
}

func (g *generations[K, V]) clear() { g.recent, g.older, g.size = nil, nil, 0 }
