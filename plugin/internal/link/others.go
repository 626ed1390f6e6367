package link

// Others returns the other outputs that may get the same messages as the offer's. One that has not connected is nil.
func (o *Offer) Others() (others []*Output) {
	o.registry.mu.Lock()
	defer o.registry.mu.Unlock()
	for _, other := range o.registry.offers {
		if other != o && (other.stream == o.stream || other.stream == "" || o.stream == "") {
			others = append(others, other.output)
		}
	}
	return others
}
