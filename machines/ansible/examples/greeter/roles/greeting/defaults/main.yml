guest_name: ""
