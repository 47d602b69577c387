package store

// A Routed is an operation for one partition, and its call once it is sent.
type Routed struct {
	Partition *Partition
	Op        Op
	Call      Call
}

// SendEach queues operations. Those for one partition run in order, in one script.
func SendEach(routed []Routed) {
	if len(routed) == 1 {
		routed[0].Call = routed[0].Partition.SendAll(routed[0].Op)
		return
	}
	ops := map[*Partition][]Op{}
	for _, r := range routed {
		ops[r.Partition] = append(ops[r.Partition], r.Op)
	}
	next := make(map[*Partition]Call, len(ops))
	for p, list := range ops {
		next[p] = p.SendAll(list...)
	}
	for i := range routed {
		p := routed[i].Partition
		routed[i].Call, next[p] = next[p], next[p].Plus(1)
	}
}
