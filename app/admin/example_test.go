package admin_test

import (
	"net/http"

	"github.com/lockstep-scheduler/lockstep/app/admin"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

func ExampleNew() {
	var ( // the application's own
		client *jobs.Client
		mux    = http.NewServeMux()
		roleOf = func(*http.Request) string { return "support" }
	)

	dashboard := admin.New(client, admin.Config{
		Hosts: []string{"shop.example"},
		Authorize: func(r *http.Request) admin.Access {
			switch roleOf(r) {
			case "operator":
				return admin.Write
			case "support":
				return admin.Read
			}
			return admin.Denied
		},
	})
	mux.Handle("/ops/", http.StripPrefix("/ops", dashboard))
}
