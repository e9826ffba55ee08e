package store

import "sync"

// topic is one table in one scope.
type topic struct{ scope, table string }

type subscription struct {
	topic topic
	wake  chan<- struct{}
}

// signals wakes readers when a commit has put something into their table, so
// that nobody polls the file.
type signals struct {
	mu   sync.Mutex
	subs map[*subscription]struct{}
}

func (s *signals) add(t topic, wake chan<- struct{}) (stop func()) {
	sub := &subscription{topic: t, wake: wake}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subs == nil {
		s.subs = map[*subscription]struct{}{}
	}
	s.subs[sub] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.subs, sub)
	}
}

func (s *signals) send(touched map[topic]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sub := range s.subs {
		if touched[sub.topic] {
			select {
			case sub.wake <- struct{}{}:
			default:
			}
		}
	}
}
