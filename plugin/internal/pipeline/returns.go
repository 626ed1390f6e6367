package pipeline

// Returns reports whether a message that any dlc_iceberg output fails goes straight back to its input: nothing on
// the way sends it again, elsewhere or nowhere.
func (p *Pipeline) Returns() bool {
	for _, output := range p.IcebergOutputs() {
		for _, w := range ways(p.Outputs, output, 0) {
			for _, outer := range w[:len(w)-1] {
				passes := outer.Name == "resource" || outer.Name == "switch" || outer.Name == "broker"
				if !passes || resends(outer) {
					return false
				}
			}
		}
	}
	return true
}
