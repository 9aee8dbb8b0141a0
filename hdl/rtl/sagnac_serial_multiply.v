// Unsigned product by shift and add, a bit a cycle.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_serial_multiply #(
    parameter integer WIDTH = 58
) (
    input  wire               clk,
    input  wire               rst,
    input  wire               start,
    input  wire [  WIDTH-1:0] a,
    input  wire [  WIDTH-1:0] b,
    output wire               done,
    output reg  [2*WIDTH-1:0] product
);
  wire busy;
  sagnac_step_timer #(.STEPS(WIDTH)) timer (
      .clk(clk), .rst(rst), .start(start), .busy(busy), .done(done)
  );

  reg [WIDTH-1:0] addend;

  // b starts in the product's low half, and leaves it as the product's own bits come in.
  always @(posedge clk) begin
    if (start) begin
      addend  <= a;
      product <= {{WIDTH{1'b0}}, b};
    end else if (busy) begin
      if (product[0]) product <= {{1'b0, product[2*WIDTH-1:WIDTH]} + addend, product[WIDTH-1:1]};
      else product <= product >> 1;
    end
  end
endmodule

`default_nettype wire
