package keytemplate

import (
	"reflect"
	"sync"
)

type cacheKey struct {
	argument reflect.Type
	text     string
}

var cache struct {
	sync.RWMutex
	templates map[cacheKey]any
}

// cacheSize bounds the cache of a program that makes its templates as it runs.
const cacheSize = 4096

// Cached is [Compile], done once for each type and text.
func Cached[A any](text string) (*Template[A], error) {
	key := cacheKey{reflect.TypeFor[A](), text}
	cache.RLock()
	found, ok := cache.templates[key]
	cache.RUnlock()
	if ok {
		return found.(*Template[A]), nil
	}
	t, err := Compile[A](text)
	if err != nil {
		return nil, err
	}
	cache.Lock()
	defer cache.Unlock()
	if cache.templates == nil || len(cache.templates) >= cacheSize {
		cache.templates = map[cacheKey]any{}
	}
	cache.templates[key] = t
	return t, nil
}
